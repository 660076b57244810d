"""Who wins? `scores` reads, `ranking` decides and `render` draws."""
