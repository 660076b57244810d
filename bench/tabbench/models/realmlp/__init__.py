"""RealMLP with its tuned defaults, of Holzmüller et al., arXiv:2407.04491."""

from tabbench.models.realmlp.estimators import RealMLP_TD_Classifier, RealMLP_TD_Regressor
from tabbench.models.realmlp.network import RealMLP

__all__ = ["RealMLP", "RealMLP_TD_Classifier", "RealMLP_TD_Regressor"]
