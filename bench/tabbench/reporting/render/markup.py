"""The leaderboard as Markdown or LaTeX, with names kept as text."""

import re

from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render.display import summary_columns

# An underscore inside a word is no emphasis, and most labels have one.
_MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=.)")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # each means something after \\ or !
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def markdown(board: Leaderboard) -> str:
    columns = summary_columns(board)
    header, *body = zip(*(map(_markdown_text, [c.title, *c.cells]) for c in columns), strict=True)
    rule = tuple("---:" if column.values else ":---" for column in columns)
    table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
    remarks = map(_markdown_text, [board.method, *board.notes])
    return "\n\n".join([_markdown_text(board.verdict), table, *remarks]) + "\n"


def latex(board: Leaderboard) -> str:
    """A `tabular` for the booktabs package, with the verdict and notes as comments."""
    columns = summary_columns(board)
    rows = zip(*([column.title, *column.cells] for column in columns), strict=True)
    header, *body = (
        " & ".join(_one_line(c).translate(_LATEX) for c in row) + r" \\" for row in rows
    )
    alignment = "".join("r" if column.values else "l" for column in columns)
    comments = [f"% {_one_line(remark)}" for remark in [board.verdict, board.method, *board.notes]]
    table = [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*comments, rf"\begin{{tabular}}{{{alignment}}}", *table, "\\end{tabular}\n"])


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return " ".join(text.split())
