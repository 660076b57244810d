"""Score table -> ranks, tests, terminal tables, plots and HTML."""
