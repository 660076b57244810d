"""The FT-Transformer of Gorishniy et al., arXiv:2106.11959."""

from tabbench.models.ftt.network import Transformer
from tabbench.models.ftt.tokenizer import Tokenizer
from tabbench.models.layers.attention import MultiheadAttention

__all__ = ["MultiheadAttention", "Tokenizer", "Transformer"]
