import pytest

from tabbench.wording import score_text


@pytest.mark.parametrize(
    ("score", "text"),
    [(0.5, "0.5000"), (749.0, "749.00"), (-1234.0, "-1234.0"), (25_000.4, "25000"), (0, "0.0000")],
)
def test_scores_of_one_size_line_up(score, text):
    assert score_text(score) == text
