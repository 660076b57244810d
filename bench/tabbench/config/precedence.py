"""Whose file a name means, when both tabbench and the user have one.

It is the user's, so that a name which we add never changes what their commands do. The names of
the first release are the exception, for the same reason: they have always meant our files.
"""

from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigSource

_WITH_PAPER = "excelformer ftt grande grownet modernnca node tabicl tabm tabnet tabpfn tabr tangos"
_PAPERS = " ".join(f"{name}_paper" for name in _WITH_PAPER.split())
_MODELS = (
    f"{_WITH_PAPER} catboost dummy knn lightgbm linear mlp mlp_plr protogate random_forest realmlp "
    "resnet snn xgboost"
)
# This never grows.
_FIRST_RELEASE = {
    "model": f"{_MODELS} {_PAPERS} _booster _estimator _pretrained",
    "space": f"{_MODELS} tabr_paper",
    "dataset": "_table adult adult_openml arff bank_marketing breast_cancer california_housing "
    "covertype cpu_act credit_g csv diabetes digits excel file helena higgs iris jannis "
    "mfeat_factors openml openml_task parquet talent wine",
    "split": "auto cv group holdout time",
    "suite": "cc18 ctr23 openml quick tabarena",
    "cluster": "local slurm",
}


def is_reserved(group: str, name: str) -> bool:
    return name in _FIRST_RELEASE.get(group, "").split()


class UsersFirst(ConfigRepository):
    """Hydra's own repository looks in a program's folder before any that a user adds."""

    def __init__(self, search_path: ConfigSearchPath, replaced: set[str]) -> None:
        super().__init__(search_path)
        self.replaced = replaced

    def _find_object_source(
        self, config_path: str, object_type: ObjectType | None
    ) -> ConfigSource | None:
        if config_path.removesuffix(".yaml") not in self.replaced:
            return super()._find_object_source(config_path, object_type)
        folders = (source for source in self.sources if source.scheme() == "file")
        return next((folder for folder in folders if folder.is_config(config_path)), None)
