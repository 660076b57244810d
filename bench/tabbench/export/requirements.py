"""What exporting needs of the installation and of a table's columns."""

from importlib.util import find_spec

from tabbench.data.columns.layout import Layout, source_columns
from tabbench.errors import InputError
from tabbench.wording import how_to_install, quoted

_OUTPUTS = "prediction", "probabilities"


def require_exportable(layout: Layout) -> None:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError(f"Exporting needs onnx and onnxruntime: {how_to_install('export')}")
    if text := [column["name"] for column in layout["columns"] if column["kind"] == "text"]:
        raise InputError(
            f"Free text cannot be exported. Train without {quoted(text)}, by dataset.drop, or "
            "make categories of it, by dataset.categorical."
        )
    if clash := [name for name in source_columns(layout) if name in _OUTPUTS]:
        raise InputError(f"The column {clash[0]!r} has the name of an ONNX output. Rename it.")
