"""GRANDE of Marton et al., arXiv:2309.17130: hard decision trees trained by gradient descent."""

from tabbench.models.grande.network import GRANDE

__all__ = ["GRANDE"]
