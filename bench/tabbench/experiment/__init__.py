"""Only the import path that estimators pickled by format 1 name."""
