"""ExcelFormer, by Chen et al., arXiv:2301.02819."""

from tabbench.models.excelformer.network import ExcelFormer

__all__ = ["ExcelFormer"]
