"""One file per architecture, shared layers, and thin adapters for library models."""
