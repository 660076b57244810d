"""TabPack, of Gorishniy et al., arXiv:2607.05380: MLPs of random settings, trained as one."""

from tabbench.models.tabpack.model import TabPack

__all__ = ["TabPack"]
