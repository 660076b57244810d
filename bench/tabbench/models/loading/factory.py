"""Building a `Model` from the class that a YAML file names."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tabbench.data.encoded import Schema
from tabbench.errors import InputError
from tabbench.models.adapters.apart import factory_apart, runs_apart
from tabbench.models.base import Model
from tabbench.specs import AboutSpec, Settings
from tabbench.specs.space import search_space
from tabbench.wording import how_to_install


def is_installed(about: AboutSpec) -> bool:
    # Only the top package, because looking for a module inside one would run it.
    return about.requires is None or find_spec(about.requires.partition(".")[0]) is not None


def missing_package(about: AboutSpec) -> str:
    how = f": {how_to_install(about.extra)}" if about.extra else ""
    return f"the package {about.requires}, which is not installed{how}"


def require_installed(about: AboutSpec) -> None:
    if not is_installed(about):
        raise InputError(f"model={about.name} needs {missing_package(about)}.")


def import_class(path: str) -> type[Any]:
    module, _, name = path.rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"model._target_={path} cannot be imported: {error}.") from error
    except (OSError, ValueError) as error:  # LightGBM and XGBoost raise these without OpenMP
        if "libomp" not in str(error):
            raise
        raise InputError(f"{path} needs OpenMP. On macOS, run: brew install libomp") from error
    if not isinstance(found, type):
        raise InputError(f"model._target_={path} is not a class.")
    return found


def model_factory(settings: Settings) -> Callable[[Schema], Model]:
    """Return a function that builds the model. Imports happen now, outside the timed fit."""
    is_apart = runs_apart(settings)
    construct = factory_apart(_constructor, settings) if is_apart else _constructor(settings)
    keys = *settings.derived.changed, *search_space(settings)
    chosen = {key.removeprefix("model.") for key in keys if key.startswith("model.")}

    def make_model(schema: Schema) -> Model:
        model = construct(schema)
        model.chosen, model.objective = chosen, settings.objective
        return model

    return make_model


def _constructor(settings: Settings) -> Callable[[Schema], Model]:
    require_installed(settings.about)
    named = import_class(settings.model_class)
    common: dict[str, Any] = {"trainer": settings.trainer, "arguments": settings.model_arguments}
    if issubclass(named, Model):
        return partial(named, **common)
    # A torch module's file has already imported torch, so other models need not import it.
    if (torch := sys.modules.get("torch")) and issubclass(named, torch.nn.Module):
        from tabbench.models.adapters.neural import NeuralModel
        from tabbench.training.network import Network

        if issubclass(named, Network) and named.may_use_torch_optimizers():
            import_module("torch._dynamo")
        return partial(NeuralModel, module_class=named, **common)
    if hasattr(named, "fit") and hasattr(named, "predict"):
        from tabbench.models.adapters.estimator import ForeignEstimator

        return partial(ForeignEstimator, estimator_class=named, **common)
    raise InputError(
        f"model._target_={settings.model_class} is neither a torch module nor an estimator "
        "with `fit` and `predict`."
    )
