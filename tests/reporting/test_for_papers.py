"""Baselines, groups of datasets, regimes, training sizes, and the cost ahead."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon

import tabbench as api
from helpers import make_frame, only_run, tabbench
from sweep_helpers import add_scripted_model
from tabbench.reporting.ranking.leaderboard import build_leaderboard
from tabbench.reporting.render import curves, studies
from tabbench.reporting.render.figures import pareto_front
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import read_sources


def write_scores(errors, name="scores.csv", **columns):
    """`errors` has each model's RMSE on the datasets d0, d1 and so on."""
    rows = pd.DataFrame(errors).assign(**columns).rename("d{}".format).rename_axis("dataset")
    rows = rows.reset_index().melt(["dataset", *columns], var_name="model").assign(metric="rmse")
    rows.dropna(subset="value").to_csv(name, index=False)


def printed(*words):
    outcome = tabbench("leaderboard", *words, "-")
    assert outcome.status == 0, outcome.err
    return outcome.out


def board():
    return build_leaderboard(read_sources(["results"]), Selection())


def test_against_a_baseline_each_pair_has_wilcoxons_test_with_holms_correction():
    errors = 1 + 0.05 * np.random.default_rng(0).normal(size=(3, 12)) + [[0], [-0.2], [0.01]]
    write_scores(dict(zip(["base", "good", "alike"], errors, strict=True)))
    table = api.leaderboard("scores.csv", against="base").set_index("model")
    alone = [wilcoxon((own - errors[0]) / np.maximum(own, errors[0])).pvalue for own in errors[1:]]
    assert table["p_value"][["good", "alike"]].tolist() == pytest.approx([2 * alone[0], alone[1]])
    assert table.attrs["verdict"].startswith(
        "Against base, significantly better: good; no clear gap"
    )


def test_a_lead_over_all_does_not_depend_on_how_many_others_there_are():
    random = np.random.default_rng(0)
    gaps = 0.01 * np.arange(1, 18) * np.where(np.isin(np.arange(1, 18), [4, 10, 16]), -1, 1)
    assert 0.02 < wilcoxon(gaps).pvalue < 0.05
    for count in (1, 30):
        write_scores(
            {"best": np.ones(17)}
            | {f"m{n}": 1 / (1 - random.permutation(gaps)) for n in range(count)}
        )
        verdict = api.leaderboard("scores.csv").attrs["verdict"]
        assert verdict.startswith("best ranks first by its mean rank over 17 datasets")
        assert verdict.endswith("its lead over every other model is significant.")


def test_the_verdict_counts_the_wins():
    write_scores({"a": [1, 1, 2], "b": [2, 2, 1]})
    assert "(1.33; the best on 2 of them)" in api.leaderboard("scores.csv").attrs["verdict"]


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ("rows", ["up to 1,000 rows", "10,001 to 100,000 rows"]),
        ("columns", ["up to 10 columns", "over 100 columns"]),
        ("categories", ["no categories", "mostly categories"]),
    ],
)
def test_groups_of_datasets_are_ranked_apart(by, groups):
    facts = {
        "fit_rows": [500, 600, 20_000],
        "columns": [3, 4, 200],
        "categorical_columns": [0, 0, 150],
    }
    write_scores({"a": [1, 1, 2], "b": [2, 2, 1]}, **facts)
    table = pd.read_csv(io.StringIO(printed("scores.csv", "--by", by, "--csv")))
    assert table.query("rank == 1")[["group", "model"]].to_numpy().tolist() == [
        [groups[0], "a"],
        [groups[1], "b"],
    ]
    assert "| a | **1.00** | 2.00 |" in printed("scores.csv", "--by", by, "--markdown")
    assert tabbench("leaderboard", "scores.csv", "--by", "task").status == 0


def test_the_table_of_datasets_prints_the_folds_that_all_have():
    Path("s.csv").write_text(
        "dataset,model,metric,fold,value\nd,a,rmse,0,5\nd,a,rmse,1,1\nd,b,rmse,0,4\n"
    )
    assert r"d & rmse $\downarrow$ & \textbf{4.0000{*}} & 5.0000 \\" in printed(
        "s.csv", "--dataset-latex"
    )


def test_a_tie_keeps_the_slower_model_off_the_front():
    assert pareto_front(np.array([1, 2]), np.array([0.1 + 0.2, 0.3])) == [0]


def test_a_tuned_and_bagged_model_goes_by_its_name_and_gives_tables_and_figures():
    words = "protocol=tabarena", "bag.folds=2", "tune.trials=12", "dataset=wine"
    planned = tabbench("sweep", "model=linear,knn", *words, "--dry-run").out
    assert "Up to 54 fits" in planned  # of each model, 12 trials of 2 members, and 3 refits
    assert tabbench("sweep", "model=linear,knn", *words).status == 0
    ranked = api.leaderboard(models="knn", datasets_of="linear")
    assert ranked["model"].str.startswith("knn[bag=2]").tolist() == [True] * 3

    by_model = ranked.set_index("model")["wine/log_loss"].sort_index()
    cells = re.search(r"\| knn.*? \| (.*) \|", printed("--regime-markdown"))[1].split(" | ")
    assert list(map(float, cells)) == pytest.approx(by_model.iloc[[0, 2, 1]].tolist(), abs=1e-4)
    latex = printed("--dataset-latex")
    assert " & knn (T+E) " in latex
    assert "% knn (T+E) is knn[bag=2] (tuned + ensembled, 12, random, unpruned)" in latex

    assert len(curves.tuning_progress(board()).lines) == 2
    assert len(studies.importance_of_settings(board()).figure.axes) == 2
    if shutil.which("pdflatex"):
        tables = [
            printed(*words)
            for words in (["--latex"], ["--regime-latex"], ["--by", "task", "--latex"])
        ]
        start = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
        Path("paper.tex").write_text(start + "\n".join([latex, *tables]) + "\\end{document}")
        subprocess.run(
            ["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdin=subprocess.DEVNULL
        )


def test_the_setting_that_decides_is_the_most_important():
    words = (
        "tune.trials=30",
        "tune.sampler=random",
        "+space.model.max_iter={type:int,low:500,high:999}",
    )
    assert tabbench("run", "model=linear", "dataset=diabetes", *words).status == 0
    shares = json.loads((only_run() / "result.json").read_text())["details"]["setting_importance"]
    assert shares["model.alpha"] > shares["model.max_iter"]


def test_fewer_training_rows_keep_the_validation_and_test_rows():
    make_frame("regression").to_csv("t.csv", index=False)
    data = "dataset.path=t.csv", "dataset.target=y"
    assert tabbench("sweep", "model=lightgbm", *data, "split.train_size=50,0.5,null").status == 0
    runs = sorted(board().runs, key=lambda run: run.result.rows["train"])
    assert [run.result.rows["train"] for run in runs] == [50, 128, 256]
    assert [run.model for run in runs][:2] == [
        "lightgbm[train_size=50]",
        "lightgbm[train_size=0.5]",
    ]
    assert len({tuple(pd.read_parquet(r.folder / "predictions.parquet")["row"]) for r in runs}) == 1
    line = studies.error_by_training_rows(board()).lines[0]
    assert line.get_ydata() == pytest.approx([run.result.scores["test"]["rmse"] for run in runs])


def test_datasets_of_says_when_it_drops_runs_on_other_splits():
    tabbench("run", "model=dummy", "dataset=iris", "split.seed=1")
    tabbench("run", "model=linear", "dataset=iris")
    assert (
        "leaves out the runs of dummy on iris"
        in api.leaderboard(datasets_of="linear").attrs["notes"][0]
    )


def test_a_dry_run_estimates_from_stored_runs_and_warns_of_a_task_that_is_too_long():
    words = "sweep", "model=linear", "dataset=iris", "split=cv"
    assert "our leaderboard's times" in tabbench(*words, "--dry-run").out
    tabbench(*words, "split.only=0")
    result = json.loads((path := only_run() / "result.json").read_text())
    result["seconds"]["fit"], result["hardware"]["threads"] = 3600, 2
    path.write_text(json.dumps(result))
    said = tabbench(*words, "cluster=slurm", "cluster.timeout_min=30", "--dry-run").out
    assert "Up to 4 fits: about 8.00 CPU-hours" in said
    assert "takes about 60min, over cluster.timeout_min=30" in said


def test_a_run_whose_module_is_gone_points_to_its_copy():
    add_scripted_model()
    command = [sys.executable, "-m", "tabbench", "run"]
    subprocess.run([*command, "model=scripted", "dataset=iris", "--config-dir", "mine"], check=True)
    shutil.rmtree("mine")
    again = [*command, "--from", str(only_run())]
    advice = subprocess.run(again, capture_output=True, text=True).stderr.split()[-2:]
    assert advice == ["--config-dir", str(only_run() / "source")]
    assert "stored" in subprocess.check_output([*again, *advice], text=True)
