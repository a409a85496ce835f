raise ImportError("PyTorch is hidden from the processes that tests launch")
