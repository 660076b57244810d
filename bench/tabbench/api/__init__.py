"""The Python functions and estimators."""
