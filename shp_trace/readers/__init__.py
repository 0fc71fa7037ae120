"""What each source writes. A reader knows a format, and holds no database handle."""
