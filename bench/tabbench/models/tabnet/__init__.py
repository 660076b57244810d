"""TabNet of Arık and Pfister, arXiv:1908.07442, with the interface of DreamQuark's port."""

from tabbench.models.layers.sparse import entmax15, sparsemax
from tabbench.models.tabnet.estimators import TabNetClassifier, TabNetPretrainer, TabNetRegressor
from tabbench.models.tabnet.network import TabNet

__all__ = [
    "TabNet",
    "TabNetClassifier",
    "TabNetPretrainer",
    "TabNetRegressor",
    "entmax15",
    "sparsemax",
]
