"""Hydra composition -> specs. Hydra stops here."""
