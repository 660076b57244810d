"""How a run tells a display what it is doing."""


class Listener:
    """Hears nothing. A display overrides what it shows."""

    def trial(self, index: int, epoch: int, best_score: float | None) -> None:
        """Tuning trial `index`, from 0, has done `epoch` epochs. The score is the study's best."""

    def epoch(self, epoch: int, score: float) -> None:
        """A validation score of the final fit."""
