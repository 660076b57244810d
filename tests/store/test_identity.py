"""What makes two runs, or two studies, the same."""

import hashlib

import pytest

from helpers import settings_for
from tabbench.specs import PreprocessSpec, Settings
from tabbench.store.identity import config_id, run_id, study_id

LR = {"type": "log", "low": 0.0001, "high": 0.01}
DROPOUT = {"type": "uniform", "low": 0, "high": 0.5}
# Written out, so that a change to a shipped default moves no hash here.
PLAIN = Settings.parse(
    {
        "model": {"_target_": "some.Net", "d_layers": [8, 8], "dropout": 0.0},
        "about": {"name": "net"},
        "trainer": {"lr": 0.002},
        "preprocess": {"encoding": "onehot"},
        "dataset": {"source": "csv", "path": "a.csv"},
        "space": {"trainer": {"lr": LR}, "model": {"dropout": DROPOUT}},
        "seed": 3,
    }
)
TUNED = PLAIN.updated({"tune.trials": 50})
DATA = "data", "split", 1


def ids(settings, data=DATA):
    return {
        "config": config_id(settings),
        "run": run_id(settings, *data),
        "study": study_id(settings, *data),
    }


def moved(before, after):
    return {name for name in before if before[name] != after[name]}


def test_known_hashes():
    """Every stored run is found by these. Only a new revision may change them."""
    assert (config_id(PLAIN), run_id(PLAIN, *DATA)) == ("9baa6192", "9ee1358f59df")
    assert ids(TUNED) == {"config": "95efe765", "run": "615ae41c4149", "study": "0cf712c339c9"}


def test_the_hash_is_of_a_canonical_text():
    text = (
        '{"code":null,"metric":null,"model":{"_target_":"some.Net","d_layers":[8,8],"dropout":0},'
        '"name":"net","preprocess":{"encoding":"onehot"},"protocol":1,"revision":1,'
        '"trainer":{"lr":0.002}}'
    )
    assert config_id(PLAIN) == hashlib.sha256(text.encode()).hexdigest()[:8]


@pytest.mark.parametrize(
    "change",
    [
        {"model.d_layers": [8, 9]},
        {"model._target_": "other.Net"},
        {"trainer.patience": 3},
        {"trainer.time_limit": 60},
        {"preprocess.scaling": "quantile"},
        {"metric": "mae"},
        {"about.revision": 2},
        {"derived.code": "edited"},
    ],
    ids=str,
)
@pytest.mark.parametrize("base", [PLAIN, TUNED], ids=["plain", "tuned"])
def test_what_decides_a_fit_counts_everywhere(base, change):
    assert moved(ids(base), ids(base.updated(change))) == {"config", "run", "study"}


@pytest.mark.parametrize(
    "change",
    [
        {"dataset.path": "moved/a.csv", "dataset.name": "renamed"},
        {"results_dir": "elsewhere", "derived.config_dirs": ["mine"]},
        {"device": "cuda:1", "threads": 8, "jobs": 4},
        {"cluster.partition": "gpu"},
        {"name": "mine", "seeds": 10, "force": True, "save_model": False},
        {"derived.changed": {"model.dropout": 0}, "derived.space_changed": {"space": "mine"}},
        {"about.fast": True, "about.gpu": False},
        {"model.dropout": 0},
        {"model": {"dropout": 0.0, "d_layers": [8, 8], "_target_": "some.Net"}},
        {"model.added_later": 1, "about.neutral": {"added_later": 1}},
        {"space": {"model.dropout": DROPOUT | {"low": 0.0, "or_zero": False}, "trainer.lr": LR}},
    ],
    ids=str,
)
@pytest.mark.parametrize("base", [PLAIN, TUNED], ids=["plain", "tuned"])
def test_what_leaves_the_result_alone_counts_nowhere(base, change):
    assert ids(base.updated(change)) == ids(base)


def test_a_later_key_counts_once_it_leaves_its_neutral_value():
    class LaterSpec(PreprocessSpec):
        added_later: int = 1

    def with_later(value):
        spec = LaterSpec(encoding="onehot", added_later=value)
        return PLAIN.model_copy(update={"preprocess": spec})

    assert ids(with_later(1)) == ids(PLAIN) != ids(with_later(2))
    argument = {"model.added_later": 2, "about.neutral": {"added_later": 1}}
    assert ids(PLAIN.updated(argument)) != ids(PLAIN)


@pytest.mark.parametrize(
    "change",
    [{"tune.sampler": "random"}, {"tune.prune": False}, {"tune.seed": 1}, {"space.model": {}}],
    ids=str,
)
def test_the_search_counts_only_while_tuning(change):
    assert ids(PLAIN.updated(change)) == ids(PLAIN)
    assert moved(ids(TUNED), ids(TUNED.updated(change))) == {"config", "run", "study"}


def test_a_budget_counts_only_for_runs_that_use_it():
    for change in {"tune.trials": 20}, {"tune.time_limit": 60}:
        assert moved(ids(TUNED), ids(TUNED.updated(change))) == {"config", "run"}
    assert ids(PLAIN.updated({"tune.time_limit": 60})) == ids(PLAIN)
    assert ids(TUNED.updated({"space": {}})) == ids(PLAIN)


def test_the_seed_counts_only_for_the_run():
    assert moved(ids(TUNED), ids(TUNED.updated({"seed": 4}))) == {"run"}


@pytest.mark.parametrize(
    "data", [("edited", "split", 1), ("data", "other", 1), ("data", "split", 2)]
)
def test_data_split_and_fold_count_for_runs_and_studies(data):
    assert moved(ids(TUNED), ids(TUNED, data)) == {"run", "study"}


def test_a_whole_number_and_its_float_are_two_settings():
    """To scikit-learn, max_features=1 is one column and 1.0 is all of them."""
    assert ids(PLAIN.updated({"model.dropout": 1})) != ids(PLAIN.updated({"model.dropout": 1.0}))


def test_a_checkpoint_counts_by_its_content_and_not_by_its_path(tmp_path):
    def id_with(name, content):
        (tmp_path / name).write_text(content)
        return config_id(settings_for("model=tabpfn", f"model.base_path={tmp_path / name}"))

    assert id_with("a", "weights") == id_with("b", "weights") != id_with("a", "other weights")
