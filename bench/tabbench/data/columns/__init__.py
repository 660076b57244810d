"""From cells to typed columns, a target and a task."""
