"""Neural oblivious decision ensembles of Popov et al., arXiv:1909.06312."""

from tabbench.models.node.gates import entmoid15, sparsemoid
from tabbench.models.node.network import Node

NODE = Node

__all__ = ["NODE", "Node", "entmoid15", "sparsemoid"]
