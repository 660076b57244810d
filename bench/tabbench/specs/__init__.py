"""The frozen, typed description of what to run. Each block mirrors one block of the YAML."""

from tabbench.specs.base import Spec
from tabbench.specs.cluster import ClusterSpec
from tabbench.specs.dataset import BagSpec, DatasetSpec, SplitSpec
from tabbench.specs.decision import DecisionSpec
from tabbench.specs.model import AboutSpec, PreprocessSpec, TrainerSpec
from tabbench.specs.settings import Settings
from tabbench.specs.tuning import TuneSpec

__all__ = [
    "AboutSpec",
    "BagSpec",
    "ClusterSpec",
    "DatasetSpec",
    "DecisionSpec",
    "PreprocessSpec",
    "Settings",
    "Spec",
    "SplitSpec",
    "TrainerSpec",
    "TuneSpec",
]
