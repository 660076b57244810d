"""Fitting, predicting and scoring one run; tuning; sweeps."""
