"""Planning runs, carrying them out and storing how they ended."""
