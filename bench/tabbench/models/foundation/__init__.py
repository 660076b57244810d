"""What the pretrained models share: finding their weights, and showing them training rows."""
