"""JSON lines, Stata, SAS and ARFF files."""

import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import arff
import pandas as pd

from tabbench.data.readers.opening import File, check_cells
from tabbench.data.readers.outline import Wanted
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec

_QUOTED = r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*\""""
_ARFF_ATTRIBUTE = re.compile(
    rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{(?:{_QUOTED}|[^}}])*+\}}|[^%]*)", re.IGNORECASE
)
_ARFF_COMMENT = re.compile(rf"({_QUOTED})|\s+%.*")
_XPORT_ZERO = 2.0**-260  # what pandas makes of a zero in a SAS transport file


def read_json_lines(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    records, names = [], set[str]()
    with file.text(file.encoding(spec, wanted.encoding)) as lines:
        for number, line in enumerate(lines, 1):
            if not (line := line.removeprefix("\ufeff").strip()):
                continue
            try:
                records.append(json.loads(line, object_hook=_flattened))
            except json.JSONDecodeError as error:
                raise InputError(f"{file.path}, line {number} is not JSON: {error.msg}.") from None
            if not isinstance(records[-1], dict):
                raise InputError(f'{file.path}, line {number} is not a record like {{"x": 1}}.')
            names.update(records[-1])
            if len(names) > spec.max_columns:
                raise InputError(
                    f"{file.path} has {len(names):,} keys by line {number:,}. Each is a column, "
                    f"and the limit is {spec.max_columns:,}. Remove some, or raise "
                    "dataset.max_columns."
                )
    check_cells(file.path, len(records), len(names), spec)
    return Source(file.path.name, pd.DataFrame(records, dtype=object), has_types=True)


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        is_nested = isinstance(value, dict)
        flat |= {f"{key}.{k}": v for k, v in value.items()} if is_nested else {key: value}
    return flat


def read_stata(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content, pd.read_stata(content, iterator=True) as stata:
        # pandas refuses two codes with one label, so each label carries its code while it reads.
        for labels in stata.value_labels().values():
            labels.update({code: f"{label}\0{code}" for code, label in labels.items()})
        frame = stata.read()
    for name in frame.select_dtypes("category"):
        plain = frame[name].map(_without_code, na_action="ignore")
        frame[name] = plain.astype("category")
    # Labels for a few values only, such as 99 for "refused", do not make categories of the rest.
    labelled = frame.select_dtypes("category")
    partly = [name for name in labelled if frame[name].cat.categories.inferred_type != "string"]
    return Source(file.path.name, frame.astype(dict.fromkeys(partly, object)))


def _without_code(label: Any) -> Any:
    return label.partition("\0")[0] if isinstance(label, str) else label


def read_sas(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as content:
        frame = pd.read_sas(content, format="sas7bdat", encoding=spec.encoding or "infer")
    return Source(file.path.name, frame)


def read_sas_transport(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    with file.for_seeking() as opened:
        content = opened.read()
    encoding = spec.encoding or wanted.encoding or "windows-1252"
    with pd.read_sas(io.BytesIO(content), format="xport", encoding=encoding, iterator=True) as sas:
        # pandas takes empty text near the end for padding, and would lose the last row.
        sas.nobs = math.ceil((len(content.rstrip(b" ")) - sas.record_start) / sas.record_length)
        return Source(file.path.name, sas.read().replace(_XPORT_ZERO, 0.0))


def read_arff(file: File, spec: DatasetSpec, wanted: Wanted) -> Source:
    encoding = file.encoding(spec, wanted.encoding)
    with file.text(encoding) as lines:
        starts = Counter(line.lstrip()[:2].lower() for line in lines)
    n_sparse_rows = sum(count for start, count in starts.items() if start.startswith("{"))
    check_cells(file.path, n_sparse_rows, starts["@a"], spec)
    with file.text(encoding) as lines:
        frame = arff_frame(lines, as_text=wanted.as_text is None and wanted.for_prediction)
    return Source(file.path.name, frame, target=frame.columns[-1])


def arff_frame(lines: Iterable[str], as_text: bool = False) -> pd.DataFrame:
    # liac-arff knows no dates and cuts the decimals off an "integer", so both come as text.
    texts = ("date", "integer", "numeric", "real") if as_text else ("date", "integer")

    def tidy(line: str) -> str:
        line = line.removeprefix("\ufeff").rstrip()
        if not (attribute := _ARFF_ATTRIBUTE.match(line)):
            return _ARFF_COMMENT.sub(r"\1", line) if "%" in line else line
        name, kind = attribute.groups()  # a comment may follow
        return f"@attribute {name} {'string' if kind.lower().startswith(texts) else kind.strip()}"

    content = arff.load(map(tidy, lines))
    names, types = zip(*content["attributes"], strict=True)
    nominal = [name for name, kind in zip(names, types, strict=True) if isinstance(kind, list)]
    frame = pd.DataFrame(content["data"], columns=list(names))
    return frame.astype(dict.fromkeys(nominal, "category"))
