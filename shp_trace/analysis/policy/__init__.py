"""Written policies: reading one, judging logs by it, and drafting one from logs."""
