"""Find out which model is best on your tables."""

__version__ = "0.1.0"
