"""How a fit tells a display, or a study, what it is doing."""


class Listener:
    """Hears nothing. A display overrides what it shows."""

    def trial(self, index: int, epoch: int, best_score: float | None) -> None:
        """Tuning trial `index`, from 0, has done `epoch` epochs. The score is the study's best."""

    def epoch(self, epoch: int, score: float) -> None:
        """A validation score of the fit under way."""

    def members(self, done: int, count: int, score: float | None) -> None:
        """`done` of a bag's or refit's fits have ended, the last with this held-out score."""
