"""How a fit tells a display, or a study, what it is doing."""


class Listener:
    """Receives the progress of a fit. Its methods do nothing until a subclass overrides them."""

    def trial(self, index: int, epoch: int, best_score: float | None) -> None:
        """Tuning trial `index`, from 0, has done `epoch` epochs. The score is the study's best."""

    def epoch(self, epoch: int, score: float) -> None:
        """An epoch of the current fit has ended, with this validation score."""

    def members(self, done: int, count: int, score: float | None) -> None:
        """`done` of a bag's or refit's fits have ended, the last with this held-out score."""
