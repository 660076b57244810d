"""ProtoGate of Jiang et al., arXiv:2306.12330."""

from tabbench.models.protogate.gating import GatingNet
from tabbench.models.protogate.network import ProtoGate

__all__ = ["GatingNet", "ProtoGate"]
