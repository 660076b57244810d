"""Reading one file of any format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import arff

from tabbench.data.readers import columnar, formats, workbooks
from tabbench.data.readers.cells import with_unique_names
from tabbench.data.readers.delimited import delimited_parts, read_delimited
from tabbench.data.readers.opening import File, check_columns, unpack
from tabbench.data.readers.outline import Wanted
from tabbench.data.table import Source
from tabbench.errors import InputError, TabbenchError
from tabbench.specs import DatasetSpec

_FORMATS: dict[str, tuple[Callable[[File, DatasetSpec, Wanted], Source], str]] = {
    "csv": (read_delimited, ""),
    "parquet": (columnar.read_parquet, ".parquet .pq"),
    "excel": (workbooks.read_workbook, ".xlsx .xlsm .xlsb .xls .ods"),
    "arff": (formats.read_arff, ".arff"),
    "Arrow": (columnar.read_arrow, ".feather .ftr .arrow .arrows .ipc"),
    "JSON lines": (formats.read_json_lines, ".jsonl .ndjson"),
    "Stata": (formats.read_stata, ".dta"),
    "SAS": (formats.read_sas, ".sas7bdat"),
    "SAS transport": (formats.read_sas_transport, ".xpt"),
}
_WITH_PANDAS = "Convert it with pandas: pd.{}(FILE).to_csv('table.csv', index=False)."
_EXPORT = "Export the table as CSV or Parquet."
_UNSUPPORTED = {
    ".json": ("JSON", _WITH_PANDAS.format("read_json") + " With a record a line, call it .jsonl."),
    ".sav .zsav .por": ("SPSS", _WITH_PANDAS.format("read_spss")),
    ".pkl .pickle .joblib": ("pickle", _WITH_PANDAS.format("read_pickle")),
    ".h5 .hdf .hdf5": ("HDF5", _WITH_PANDAS.format("read_hdf")),
    ".orc": ("ORC", _WITH_PANDAS.format("read_orc")),
    ".xml": ("XML", _WITH_PANDAS.format("read_xml")),
    ".rds .rda .rdata .fst": ("R", "Save the table from R with write.csv."),
    ".mat": ("MATLAB", "Save the table from MATLAB with writetable."),
    ".npy .npz": ("NumPy", "Save the array with pd.DataFrame(array).to_csv('table.csv')."),
    ".svm .libsvm .svmlight": ("LIBSVM", "scikit-learn's load_svmlight_file reads it. " + _EXPORT),
    ".db .sqlite .sqlite3 .duckdb .mdb .accdb .dbf .sql": ("database", _EXPORT),
    ".avro": ("Avro", _EXPORT),
    ".nc": ("NetCDF", _EXPORT),
    ".numbers": ("Numbers", _EXPORT),
    ".pdf .doc .docx .html .htm": ("document", "Copy the table into a spreadsheet and save that."),
    ".7z .rar .z .lz4 .zip .gz .bz2 .xz .zst": ("such packed", "Unpack it first."),
}


def read_file(path: Path, spec: DatasetSpec, wanted: Wanted) -> Source:
    """Read a file in the format of its extension, or else in the one that the settings name."""
    if path.is_dir():
        with _explaining(path, "parquet", spec, wanted):
            return _checked(path, columnar.read_parquet_parts(path, spec), spec)
    file, kind = _opened(path, spec, wanted)
    with _explaining(path, kind, spec, wanted):
        return _checked(path, _FORMATS[kind][0](file, spec, wanted), spec)


def read_parts(path: Path, spec: DatasetSpec, wanted: Wanted) -> Iterator[Source]:
    """Yield a file's rows in parts, or nothing if it cannot be read so."""
    if not path.is_file():
        return
    file, kind = _opened(path, spec, wanted)
    readers = {"csv": delimited_parts, "parquet": columnar.parquet_batches}
    with _explaining(path, kind, spec, wanted):
        for part in readers[kind](file, spec, wanted) if kind in readers else ():
            yield _checked(path, part, spec)


def _opened(path: Path, spec: DatasetSpec, wanted: Wanted) -> tuple[File, str]:
    with _explaining(path, None, spec, wanted):
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{path} is empty. It needs a header and rows of data.")
        file = unpack(path, spec)
        return file, _format_of(file, spec)


def _checked(path: Path, source: Source, spec: DatasetSpec) -> Source:
    check_columns(path, source.frame.shape[1], spec)
    return replace(source, frame=with_unique_names(source.frame))


@contextmanager
def _explaining(path: Path, kind: str | None, spec: DatasetSpec, wanted: Wanted) -> Iterator[None]:
    try:
        yield
    except (TabbenchError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        if isinstance(error, UnicodeError) and kind in ("csv", "arff", "JSON lines"):
            encodings = spec.encoding or f"UTF-8, UTF-16 or {wanted.encoding or 'Windows-1252'}"
            raise InputError(
                f"{path} is not text in {encodings}. Set dataset.encoding, "
                "or dataset=excel or dataset=parquet if it is such a file."
            ) from None
        subject = f"{path} as {kind}" if kind else path
        raise InputError(f"Cannot read {subject}: {_cause(error)}.") from error


def _format_of(file: File, spec: DatasetSpec) -> str:
    suffix = file.name.suffix.lower()
    for kind, (_, suffixes) in _FORMATS.items():
        if suffix in suffixes.split():
            return kind
    if spec.source in _FORMATS:
        return spec.source
    for suffixes, (name, advice) in _UNSUPPORTED.items():
        if suffix in suffixes.split():
            raise InputError(f"{file.path}: {name} files ({suffix}) are not supported. {advice}")
    return "csv"


def _cause(error: Exception) -> str:
    if isinstance(error, arff.ArffException):  # its own str() fails on a value with a % sign
        return error.message.replace("%d", str(error.line))[:200].rstrip(".")
    text = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
    return text.rstrip(".")
