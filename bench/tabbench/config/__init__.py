"""Composing specs from YAML files and overrides, with Hydra."""
