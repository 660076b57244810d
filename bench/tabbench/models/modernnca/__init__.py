"""ModernNCA of Ye et al., arXiv:2407.03257."""

from tabbench.models.modernnca.network import ModernNCA

__all__ = ["ModernNCA"]
