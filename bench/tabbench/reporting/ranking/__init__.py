"""From the score table to ranks, tests and a verdict."""
