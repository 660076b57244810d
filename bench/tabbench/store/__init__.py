"""Run identity, atomic files, and reading results back."""
