"""TabR of Gorishniy et al., arXiv:2307.14338."""

from tabbench.models.tabr.network import TabR

__all__ = ["TabR"]
