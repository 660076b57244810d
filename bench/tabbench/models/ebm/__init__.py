"""The explainable boosting machine, by Nori et al., arXiv:1909.09223."""

from tabbench.models.ebm.model import EBM

__all__ = ["EBM"]
