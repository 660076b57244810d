"""Turning the name of a class into a `Model`, where that is allowed."""
