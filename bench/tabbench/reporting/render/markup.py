"""The leaderboard's tables as Markdown or LaTeX, with names kept as text."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from tabbench.reporting.ranking.leaderboard import Leaderboard
from tabbench.reporting.render.display import (
    Column,
    group_columns,
    model_columns,
    regime_columns,
    summary_columns,
)
from tabbench.wording import printable

# An underscore inside a word is not emphasis, so it stays unescaped. Most labels have one.
_MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=.)")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # special in LaTeX after \\ or !
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)
_SHORTER = {
    r" \(tuned \+ ensembled[^()]*\)": " (T+E)",
    r" \(tuned[^()]*\)": " (T)",
    r"(?<=.)\[.*\]": "",
}


@dataclass(frozen=True)
class Sheet:
    """A table with its caption and remarks. The last `footer` rows summarise the others."""

    caption: str
    columns: list[Column]
    remarks: list[str]
    footer: int = 0

    def rows(self, escape: Callable[[str], str], bold: str) -> Iterator[tuple[str, ...]]:
        """Yield the titles, then each row. `bold` is a `%` format for bold cells."""

        def texts(column: Column) -> Iterator[str]:
            yield escape(column.title)
            for row, cell in enumerate(map(escape, column.cells)):
                yield bold % cell if row in column.bold else cell

        return zip(*map(texts, self.columns), strict=True)


def ranking(board: Leaderboard) -> Sheet:
    return Sheet(board.verdict, summary_columns(board), [board.method, *board.notes])


def by_dataset(board: Leaderboard) -> Sheet:
    caption = (
        f"Mean {board.grid.scored_on} scores, with their standard deviation over folds or, on a "
        "single fold, over seeds. They are over the folds that all models have. Each dataset's "
        "best is in bold."
    )
    return Sheet(caption, model_columns(board), board.notes, footer=1)


def by_regime(board: Leaderboard) -> Sheet:
    what = (
        "Mean ranks"
        if board.grid.datasets[1:]
        else f"Scores in {board.grid.metrics[0].with_direction}"
    )
    return Sheet(f"{what}, by regime.", regime_columns(board), board.notes)


def by_group(board: Leaderboard, groups: Mapping[str, Leaderboard]) -> Sheet:
    caption = "Mean ranks within each group of datasets, whose number is in brackets."
    verdicts = [f"{name.capitalize()}: {group.verdict}" for name, group in groups.items()]
    return Sheet(caption, group_columns(board, groups), [*verdicts, *board.notes])


def markdown(sheet: Sheet) -> str:
    header, *body = sheet.rows(_markdown_text, "**%s**")
    rule = tuple("---:" if column.values else ":---" for column in sheet.columns)
    table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
    caption, *remarks = map(_markdown_text, [sheet.caption, *sheet.remarks])
    return "\n\n".join([caption, table, *remarks]) + "\n"


def latex(sheet: Sheet) -> str:
    """A `tabular` for the booktabs package, with the caption and remarks as comments."""
    sheet = _with_short_titles(sheet)
    header, *body = (" & ".join(row) + r" \\" for row in sheet.rows(_latex_text, r"\textbf{%s}"))
    if sheet.footer:
        body.insert(-sheet.footer, r"\midrule")
    alignment = "".join("r" if column.values else "l" for column in sheet.columns)
    comments = [f"% {_one_line(remark)}" for remark in [sheet.caption, *sheet.remarks]]
    table = [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*comments, rf"\begin{{tabular}}{{{alignment}}}", *table, "\\end{tabular}\n"])


def _with_short_titles(sheet: Sheet) -> Sheet:
    """Shorten the titles as far as they stay distinct. A remark gives each in full."""
    titles = [column.title for column in sheet.columns]
    for pattern, replacement in _SHORTER.items():
        shorter = [re.sub(pattern, replacement, title) for title in titles]
        titles = shorter if len(set(shorter)) == len(set(titles)) else titles
    pairs = list(zip(titles, sheet.columns, strict=True))
    legend = [f"{title} is {column.title}" for title, column in pairs if title != column.title]
    columns = [replace(column, title=title) for title, column in pairs]
    return replace(sheet, columns=columns, remarks=[*legend, *sheet.remarks])


def _latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
