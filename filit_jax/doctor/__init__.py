"""`filit doctor`: checks of this machine's devices that need no data and no download."""
