"""From settings and rows to something that predicts."""
