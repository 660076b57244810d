"""Scores, p-values and times as people read them."""


def score_text(value: float) -> str:
    """A score with four decimals, or with five digits where that says more. Prices stay whole."""
    if 1e4 <= abs(value) < 1e10:
        return f"{value:.0f}"
    return f"{value:.4f}" if 0.01 <= abs(value) < 100 or not value else f"{value:.5g}"


def p_value_text(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else "<0.001"


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60), ("s", 1), ("ms", 0.001)):
        if seconds >= length * (2 if length > 1 else 1):
            amount = seconds / length
            return f"{amount:.{int(amount < 9.95 and unit != 'ms')}f}{unit}"
    return "<1ms"
