"""The command line: parsing arguments and showing results."""
