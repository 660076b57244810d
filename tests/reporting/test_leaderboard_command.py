import csv
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from helpers import tabbench
from tabbench.cli.commands.leaderboard import show_leaderboard_of
from tabbench.reporting.ranking.leaderboard import leaderboard_table

AWKWARD = ["=1+1", "<b>[red]", "[/x] a|b_ *c*", r"50% $x$ \y & {z}", '\'@é,"q"', "007", "NA"]


def test_the_csv_has_the_documented_columns(scores_file):
    path = scores_file({"b": [0.8, 0.5], "a": [0.9, 0.75]}, metric="accuracy")
    assert tabbench("leaderboard", path, "--csv", "out/board.csv").status == 0
    assert Path("out/board.csv").read_text().splitlines()[:2] == [
        "rank,model,mean_rank,elo,elo_low,elo_high,win_rate,improvability,datasets,missing,"
        "fit_seconds,predict_seconds,d0/accuracy,d1/accuracy,vs_best,p_value,outdated",
        "1,a,1.0,,,,1.0,0.0,2,0,,,0.9,0.75,best,,False",
    ]


def test_both_files_give_the_leaderboard_back(store_run):
    for rmse, name in enumerate(AWKWARD, start=1):
        for dataset in AWKWARD[:3]:
            store_run(name, dataset, rmse)
    tabbench("leaderboard", "--csv", "board.csv")
    pd.testing.assert_frame_equal(leaderboard_table("board.csv"), leaderboard_table())

    store_run("007", "=1+1", 3, split_seed=1)
    store_run("NA", "=1+1", seed=1, status="failed")
    store_run("007", "=1+1", 9, config_id="other")
    store_run("tabpfn", "=1+1", status="unsupported")
    tabbench("leaderboard", "--scores", "scores.csv")
    pd.testing.assert_frame_equal(leaderboard_table("scores.csv"), leaderboard_table())
    both = leaderboard_table("results", "scores.csv")
    pd.testing.assert_frame_equal(both, leaderboard_table())
    for name in ("board.csv", "scores.csv"):
        rows = csv.reader(Path(name).read_text(encoding="utf-8").splitlines())
        assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]


def test_names_stay_text_in_every_format(store_run):
    for rmse, name in enumerate([*AWKWARD, "\x1b[2J"], start=1):
        store_run(name, "[/bold]", rmse)
    path = "results"
    shown = tabbench("leaderboard", path).out
    assert all(name in shown for name in AWKWARD)
    assert "\x1b" not in shown

    tokens = (
        MarkdownIt().enable("table").parse(tabbench("leaderboard", path, "--markdown", "-").out)
    )
    cells = [token.children for token in tokens if token.children]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert set(AWKWARD) < {cell[0].content for cell in cells}

    latex = tabbench("leaderboard", path, "--latex", "-").out
    assert r"50\% \$x\$ \textbackslash{}y \& \{z\}" in latex
    assert r"\textless{}b\textgreater{}{[}red{]}" in latex
    assert len({line.count(" & ") for line in latex.splitlines() if line.endswith(r"\\")}) == 1


def test_scores_by_dataset_have_deviations_and_the_best_in_bold(store_run):
    for turn, rmse in enumerate([100, 101, 105]):
        store_run("a_1", "folds", rmse, fold=turn)
        store_run("b", "folds", rmse + 1, fold=turn)
        store_run("a_1", "seeds", rmse / 100, seed=turn)
    store_run("b", "seeds", 0.5)
    store_run("c", "seeds", status="failed")
    tabbench("leaderboard", "--dataset-markdown", "t.md", "--dataset-latex", "t.tex")
    assert Path("t.md").read_text(encoding="utf-8").split("\n\n")[1].splitlines() == [
        r"| dataset | metric | b | a_1 | c \*! |",
        "| :--- | :--- | ---: | ---: | ---: |",
        "| folds | rmse ↓ | 103.00 ± 2.65 | **102.00 ± 2.65** |  |",
        "| seeds | rmse ↓ | **0.5000** | 1.0200 ± 0.0265 | failed |",
        "| mean rank |  | 1.50 | 1.50 | 3.00 |",
    ]
    row = r"folds & rmse $\downarrow$ & 103.00 $\pm$ 2.65 & \textbf{102.00 $\pm$ 2.65} &  \\"
    assert row in Path("t.tex").read_text(encoding="utf-8")


def test_a_table_without_test_rows_does_not_speak_of_them(store_run):
    store_run("a", rows={"train": 64, "val": 16, "test": 0})
    assert "Mean out-of-fold scores" in tabbench("leaderboard", "--dataset-latex", "-").out


def test_the_fullest_table_fits_80_columns(store_run):
    for rmse, model in enumerate(["modernnca[dropout=0.3,lr=0.001] (tuned, 50)", "knn"], start=1):
        for dataset in range(rmse + 5):
            seconds = {"fit": 95, "predict": 0.25, "tune": 9000}
            store_run(model, f"d{dataset}", rmse, seconds=seconds)
    table = tabbench("leaderboard").out.split("\n\n")[0]
    assert max(map(len, table.splitlines())) <= 80
    assert "…" not in table
    assert {"1.00", "1223", "1223..1223", "100%", "50.0%", "95s", "250ms"} - set(
        table.split()
    ) == set()


def test_the_winners_run_is_chosen_without_test_scores(store_run):
    store_run("a", rmse=1, val=5, seed=0)
    best_on_validation = store_run("a", rmse=3, val=4, seed=1)
    saved = store_run("a", rmse=2, val=6, seed=2)
    store_run("b", rmse=9, val=1)
    assert f"(no saved model) of a on houses: {best_on_validation}" in tabbench("leaderboard").out
    (saved / "model").mkdir()
    assert f"Saved model of a on houses: {saved}" in tabbench("leaderboard").out


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        ({"a": [1]}, "a is the only model with a score on d0 (rmse 1.0000)."),
        (
            {"a": [1], "b": ["failed"]},
            "a ranks first on d0 (rmse 1.0000); every other model failed.",
        ),
        ({"a": [1], "b": [1]}, "a shares first place with b on d0"),
        ({"a": [1], "b": [None, 1]}, "nothing to rank"),
        (
            {"a": [1, "failed"], "b": [2, "failed"]},
            "a ranks first by its mean rank over 1 of 2 datasets",
        ),
    ],
)
def test_thin_results_get_a_modest_verdict(scores_file, table, verdict):
    assert verdict in tabbench("leaderboard", scores_file(table)).out
    assert verdict in tabbench("report", "scores.csv").out


def test_a_shared_first_place_is_said_once(scores_file):
    table = {"a": [1, 2] * 5, "b": [2, 1] * 5, "c": [3] * 10}
    where = "by its mean rank over 10 datasets (1.50; the best on 5 of them)"
    verdict = f"a shares first place with b {where}.\n"
    assert verdict in tabbench("leaderboard", scores_file(table)).out


def test_a_sweep_without_scores_ends_quietly(store_run, capsys):
    show_leaderboard_of([Path("absent")])
    show_leaderboard_of([store_run("a", status="failed")])
    assert capsys.readouterr().out == "No run has a score to rank.\n" * 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "results does not exist"),
        (["."], "holds no finished runs"),
        (["scores.csv", "--csv", "./scores.csv"], "by this command"),
        (["scores.csv", "--csv", "x", "--scores", "x"], "by this command"),
        (["scores.csv", "--csv", "."], "is a folder"),
        (["scores.csv", "--csv", "-", "--latex", "-"], "cannot both be printed"),
    ],
)
def test_wrong_input_is_explained_and_harms_nothing(scores_file, words, message):
    before = Path(scores_file({"a": [1]})).read_bytes()
    outcome = tabbench("leaderboard", *words)
    assert (outcome.status, Path("scores.csv").read_bytes()) == (2, before)
    assert message in outcome.err


def test_reading_results_loads_no_training_library(scores_file):
    scores_file({"a": [1] * 7, "b": [2] * 7})
    code = """
import sys
from tabbench.cli.main import main
assert main(["leaderboard", "scores.csv"]) == main(["compare", "scores.csv", "scores.csv"]) == 0
assert not {"torch", "sklearn", "matplotlib", "hydra"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_errors_in_prices_are_shown_whole(scores_file):
    shown = tabbench("leaderboard", scores_file({"a": [31468.4], "b": [1912345.6]})).out
    assert " 31468" in shown
    assert " 1912346" in shown
