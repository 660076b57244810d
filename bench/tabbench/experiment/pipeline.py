from tabbench.fitting.pipeline import Pipeline

__all__ = ["Pipeline"]
