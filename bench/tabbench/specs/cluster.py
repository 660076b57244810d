"""Where the jobs of a sweep run."""

from typing import Literal

from tabbench.specs.base import Spec


class ClusterSpec(Spec):
    kind: Literal["local"] = "local"
