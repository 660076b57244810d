"""GrowNet, by Badirli et al., arXiv:2002.07971: gradient boosting with small networks."""

from tabbench.models.grownet.network import GrowNet

__all__ = ["GrowNet"]
