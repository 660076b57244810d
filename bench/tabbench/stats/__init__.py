"""Metrics, resampling, tests and Elo on plain arrays."""
