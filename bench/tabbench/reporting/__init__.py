"""Leaderboards and reports: `scores` reads, `ranking` ranks and tests, `render` draws."""
