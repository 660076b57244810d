"""From results folders and CSV files to one score table."""
