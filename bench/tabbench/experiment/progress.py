"""How a run tells a display what it is doing."""


class Listener:
    """Hears nothing. A display overrides what it shows."""

    def epoch(self, epoch: int, score: float) -> None:
        """A validation score of the final fit."""
