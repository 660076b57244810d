"""Refusing the arguments of libraries that name columns by their position."""

from collections.abc import Mapping
from typing import Any

from tabbench.errors import InputError

_BY_LIBRARY = {
    "LightGBM": "monotone_constraints monotone_constraint monotonic_cst mc interaction_constraints "
    "feature_contri feature_contrib fc fp feature_penalty max_bin_by_feature "
    "cegb_penalty_feature_lazy cegb_penalty_feature_coupled forcedbins_filename "
    "forcedsplits_filename forced_splits_filename forced_splits_file forced_splits fs "
    "categorical_feature",
    "XGBoost": "feature_weights feature_types",
    "CatBoost": "first_feature_use_penalties per_object_feature_penalties ignored_features "
    "per_float_feature_quantization per_feature_ctr fixed_binary_splits input_borders "
    "cat_features text_features embedding_features",
    "scikit-learn": "interaction_cst categorical_features",
    "interpret": "exclude feature_names",
}
_POSITIONAL = {name for names in _BY_LIBRARY.values() for name in names.split()}
# Values of those arguments that name no column.
_NAMES_NO_COLUMN: list[Any] = [
    None,
    [],
    {},
    "",
    "auto",
    "from_dtype",
    "pairwise",
    "no_interactions",
    "mains",
]


def refuse_positional(arguments: Mapping[str, Any]) -> None:
    """Refuse arguments that name columns by position, which preprocessing changes."""
    named = {name: value for name, value in arguments.items() if name in _POSITIONAL}
    # These two refer to columns only in some of their forms.
    if isinstance(arguments.get("interactions"), list):
        named["interactions"] = arguments["interactions"]
    if isinstance(distance := arguments.get("metric_params"), Mapping):
        named |= {f"metric_params.{key}": distance[key] for key in distance if key != "p"}
    for name in (name for name, value in named.items() if value not in _NAMES_NO_COLUMN):
        raise InputError(
            f"model.{name} names columns by their position, but preprocessing reorders, drops and "
            "adds columns, so it would apply to the wrong ones. Leave it out. For a "
            "direction by column name, there is `monotone`."
        )
