"""The import path that format 1 gave the type of `Context.metric`."""

from tabbench.stats.metrics import METRICS, Metric, Task, get_metric, score_all

__all__ = ["METRICS", "Metric", "Task", "get_metric", "score_all"]
