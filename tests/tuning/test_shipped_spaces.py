"""Every shipped space fits its model. A new YAML file is tested with no edit."""

import pytest

from helpers import CATALOG, make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.models.loading.factory import is_installed
from tabbench.specs import SplitSpec
from tabbench.specs.space import check_space, search_space

MODELS = list(CATALOG.options("model"))


def test_every_space_belongs_to_a_model():
    assert set(CATALOG.options("space")) <= set(MODELS)


@pytest.mark.parametrize("model", MODELS)
def test_the_model_takes_every_key_of_its_space(model):
    settings = settings_for(f"model={model}", "tune.trials=1")
    check_space(settings)
    assert search_space(settings) or model == "dummy" or settings.about.extra == "foundation"


@pytest.mark.parametrize("model", [name for name in MODELS if not name.endswith("_paper")])
def test_the_model_trains_at_the_corners_of_its_space(model):
    settings = settings_for(f"model={model}", "tune.trials=1", "device=cpu")
    if not is_installed(settings.about) or settings.about.extra == "foundation":
        pytest.skip(f"needs {settings.about.requires} or its weights")
    extremes = {key: searched.extremes() for key, searched in search_space(settings).items()}
    brief = {"trainer.max_epochs": 1}
    if "n_estimators" in settings.model:
        brief["model.n_estimators"] = 2
    if "max_rounds" in settings.model:
        brief["model.max_rounds"] = 2
    table = make_table(make_frame(settings.about.tasks[0], n_rows=30))
    (split,) = make_splits(table, SplitSpec())
    for corner in range(max(map(len, extremes.values()), default=0)):
        point = {key: values[corner % len(values)] for key, values in extremes.items()}
        fit = fit_pipeline(settings.updated(point | brief), table, split, lambda *_: None)
        assert len(fit.pipeline.predict(table.features)) == len(table)
