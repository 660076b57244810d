"""Neural oblivious decision ensembles of Popov et al., arXiv:1909.06312."""

from tabbench.models.layers.sparse import entmax15, sparsemax
from tabbench.models.node.gates import entmoid15, sparsemoid
from tabbench.models.node.network import Node

NODE = Node

__all__ = ["NODE", "Node", "entmax15", "entmoid15", "sparsemax", "sparsemoid"]
