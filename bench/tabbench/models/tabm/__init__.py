"""TabM, of Gorishniy et al., arXiv:2410.24210: k MLPs that share almost all their weights."""

from tabbench.models.tabm.network import TabM

__all__ = ["TabM"]
