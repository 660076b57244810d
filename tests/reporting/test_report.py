import html
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from helpers import tabbench
from tabbench.reporting.ranking.leaderboard import build_leaderboard
from tabbench.reporting.render.canvas import house_style, new_figure, save_figure
from tabbench.reporting.render.curves import best_so_far, tuning_progress
from tabbench.reporting.render.figures import far_behind, pareto_front, runs_not_apart
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import read_sources

HOSTILE = r"_<img src=x onerror=alert(1)>$\x$"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
PROBE = """<script>
const texts = (query) => [...document.querySelectorAll(query)].map((node) => node.textContent);
const buttons = [...document.querySelectorAll("#leaderboard button")];
const fit = buttons.find((button) => button.textContent == "fit");
const orders = [1, 2].map(() => (fit.click(), texts("#leaderboard .name")));
const search = document.querySelector("#datasets input");
search.value = "D15";
search.dispatchEvent(new Event("input"));
document.title = JSON.stringify({
  orders,
  found: texts("#datasets tbody tr:not([hidden]) th"),
  images: document.images.length,
  drawn: [...document.querySelectorAll("svg")].filter((svg) => svg.clientHeight > 80).length,
  overflow: document.documentElement.scrollWidth > innerWidth,
  cutOff: [1000, 1300].map((width) => {
    document.documentElement.style.width = `${width}px`;
    const box = document.querySelector("#leaderboard .scroll");
    return box.scrollWidth > box.clientWidth;
  }),
});
</script>"""


def sections(path="report.html"):
    return re.findall(r'<section id="([^"]+)"', Path(path).read_text(encoding="utf-8"))


@pytest.fixture
def benchmark(store_run):
    for dataset in range(16):
        for rmse, (model, fit) in enumerate(
            {"slow": 100, HOSTILE: 9, "quick": 20}.items(), start=1
        ):
            folder = store_run(
                model,
                f"d{dataset}",
                rmse,
                seconds={"fit": fit, "predict": 0.25, "tune": 9000},
                warnings=[HOSTILE],
            )
            if not dataset:
                (folder / "history.csv").write_text("epoch,val_score\n1,3\n2,2\n3,2.5\n")
    store_run("broken", "d0", status="failed", error=f"MemoryError: {HOSTILE}")


def test_a_benchmark_gets_every_part_in_one_file(benchmark):
    outcome = tabbench("report", "--title", HOSTILE, "--figures", "f", "--figure-format", "svg")
    assert outcome.status == 0
    figures = [
        "elo",
        "tuning-time",
        "critical-difference",
        "win-rates",
        "pareto",
        "learning-curves",
    ]
    assert sections() == ["leaderboard", *figures, "datasets", "failures", "warnings"]
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<img" not in page
    assert f"MemoryError: {HOSTILE}" in html.unescape(page)
    assert not re.search(r"""(href|src)=["'](?!#|data:)|url\((?!#)|@import""", page)
    for name in figures:
        assert HOSTILE in "".join(ElementTree.parse(f"f/{name}.svg").getroot().itertext())


@pytest.mark.parametrize("kind", ["pdf", "svg", "png"])
def test_a_figure_drawn_on_another_day_is_the_same_file(kind, monkeypatch):
    def drawn(day):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(day * 86_400))  # Matplotlib's clock
        with house_style():
            figure = new_figure(2)
            figure.subplots().plot([1, 3, 2])
            save_figure(figure, Path(f"{day}.{kind}"))
        return Path(f"{day}.{kind}").read_bytes()

    assert drawn(1) == drawn(2)


def test_real_runs_on_one_dataset():
    common = "model=lightgbm", "dataset=iris", "threads=1", "trainer.max_epochs=5"
    assert tabbench("run", *common).status == tabbench("tune", *common, "tune.trials=2").status == 0
    assert tabbench("report", "--out", "one.html", "--figures", "f").status == 0
    of_predictions = ["precision-recall-roc", "calibration", "confusion"]
    of_tuning = ["regimes", "tuning-time", "pareto", "learning-curves", "tuning"]
    assert sections("one.html")[:10] == ["leaderboard", "scores", *of_predictions, *of_tuning]
    assert "Paired bootstrap over 30 test rows" in Path("one.html").read_text(encoding="utf-8")
    assert Path("f/tuning.pdf").read_bytes().startswith(b"%PDF")


def test_tuning_progress_counts_complete_trials_within_the_runs_budget(store_run):
    store_run("a", rmse=1, trials=5, details={"study": "s"})
    Path("results/studies/s").mkdir(parents=True)
    Path("results/studies/s/trials.csv").write_text(
        "trial,state,val_score\n0,failed,\n1,complete,5\n2,pruned,1\n3,complete,3\n4,complete,4\n"
        "5,complete,2\n"
    )
    (run,) = read_sources([]).stored_runs()
    assert best_so_far(run).to_dict() == {2: 5, 3: 5, 4: 3, 5: 3}


def test_budgets_that_share_a_study_have_one_curve_as_long_as_the_largest(store_run):
    for trials in (2, 3):
        store_run(f"a{trials}", rmse=trials, trials=trials, details={"study": "s"})
    Path("results/studies/s").mkdir(parents=True)
    Path("results/studies/s/trials.csv").write_text(
        "trial,state,val_score\n0,complete,5\n1,complete,4\n2,complete,3\n"
    )
    lines = tuning_progress(build_leaderboard(read_sources([]), Selection())).lines
    assert [list(line.get_ydata()) for line in lines] == [[5, 4, 3]]


def test_pareto_front_by_hand():
    seconds, errors = np.array([[5, 1, 9, 1, 3, 7], [2, 4, 1, 5, 4, 3]])
    assert pareto_front(seconds, errors) == [1, 0, 2]


def test_only_a_distant_score_leaves_the_axis():
    assert far_behind(np.array([0.92, 0.91, 0.9, 0.5, np.nan])).nonzero()[0].tolist() == [3]
    assert not far_behind(np.array([0.92, 0.91, 0.9, 0.85])).any()


def test_bars_join_the_longest_runs_of_similar_models():
    ranks = np.array([1, 2, 3, 4, 9, 20, 21])
    assert runs_not_apart(np.abs(ranks - ranks[:, None]) > 2) == [(0, 2), (1, 3), (5, 6)]


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_in_a_browser(benchmark):
    tabbench("report")
    page = Path("report.html").resolve()
    page.write_text(page.read_text(encoding="utf-8") + PROBE, encoding="utf-8")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=500,800", *offline]
    command = [
        BROWSER,
        *options,
        f"--user-data-dir={page.parent}/profile",
        "--dump-dom",
        page.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout
    assert json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1])) == {
        "orders": [
            [HOSTILE, "quick", "slow", "broken *!"],
            ["slow", "quick", HOSTILE, "broken *!"],
        ],
        "found": ["d15"],
        "images": 0,
        "drawn": 6,
        "overflow": False,
        "cutOff": [False, False],
    }
