"""What was typed, and what the terminal shows."""
