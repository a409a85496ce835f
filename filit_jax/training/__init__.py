"""One step, one state, one loop and one resumable driver, for any `Method`."""
