"""Ordinary files open, and the others are named."""

import bz2
import io
import lzma
import struct
import tarfile
import tracemalloc
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import make_frame, make_table
from tabbench.data.loading import load_table, read_like
from tabbench.data.readers import delimited
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

FRAME = make_frame(n_rows=30, gaps=0.1).round(3)
CSV = FRAME.to_csv(index=False).encode()


def load(path, **settings):
    return load_table(DatasetSpec(path=path, **{"target": "y"} | settings), SplitSpec())


def as_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def as_tar(path, content=CSV):
    with tarfile.open(path, "w:gz") as archive:
        member = tarfile.TarInfo("./data/t.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))


def as_arrow_stream(path):
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write(table)


def as_parts(path):
    Path(path).mkdir()
    Path(path, "_SUCCESS").touch()
    for part in range(15):
        FRAME[2 * part : 2 * part + 2].to_parquet(f"{path}/part.{part}.parquet")


def as_bare_parts(path):
    Path(path).mkdir()
    Path(path, "manifest").write_text("not a part")
    FRAME.to_parquet(f"{path}/000000_0.bak")
    for part, name in enumerate(["000000_0", "000001_0.c000", "000002_0.snappy"]):
        FRAME[10 * part : 10 * part + 10].to_parquet(f"{path}/{name}")


def as_dask_parts(path):
    Path(path).mkdir()
    for part in range(3):
        rows = FRAME[10 * part : 10 * part + 10].reset_index(drop=True)
        rows.rename_axis("__null_dask_index__").to_parquet(f"{path}/{part}.parquet", index=True)


def as_transport_file(path, frame=FRAME):
    """SAS's XPORT, as its technical paper TS-140 lays it out."""

    def header(kind, numbers="0" * 30):
        return f"HEADER RECORD*******{kind:8}HEADER RECORD!!!!!!!{numbers}  ".encode()

    def padded(content):
        return content + b" " * (-len(content) % 80)

    def ibm(value):
        if np.isnan(value) or not value:
            return b".\0\0\0\0\0\0\0" if value else bytes(8)
        power = int(np.log2(abs(value)) // 4) + 1
        return bytes([64 + power + 128 * (value < 0)]) + int(
            abs(value) * 16 ** (14 - power)
        ).to_bytes(7)

    frame, date = frame.fillna({"colour": "", "shape": ""}), "01JAN24:00:00:00"
    made = f"{'9.4':8}{'Linux':32}{date}"
    fields = b"".join(
        struct.pack(">4h8s", 1 + (frame[n].dtype != float), 0, 8, i + 1, n.ljust(8).encode())
        .ljust(64)
        .ljust(140, b"\0")
        for i, n in enumerate(frame)
    )
    cells = (ibm(v) if isinstance(v, float) else v.ljust(8).encode() for v in frame.to_numpy().flat)
    parts = [
        header("LIBRARY"),
        f"SAS     SAS     SASLIB  {made}{date}".encode(),
        header("MEMBER", "000000000000000001600000000140") + header("DSCRPTR"),
        f"SAS     T       SASDATA {made}{date}".encode(),
        header("NAMESTR", f"{frame.shape[1]:010}{'0' * 20}") + fields,
        header("OBS") + b"".join(cells),
    ]
    Path(path).write_bytes(b"".join(map(padded, parts)))


SAVERS = {
    "t.csv.zip": lambda p: as_zip(p, {"t.csv": CSV, "README.txt": "", "__MACOSX/._t.csv": ""}),
    "t.zip": lambda p: as_zip(p, {"in/t.parquet": FRAME.to_parquet()}),
    "t.tgz": as_tar,
    "t.csv.bz2": lambda p: Path(p).write_bytes(bz2.compress(CSV.decode().encode("utf-16"))),
    "t.csv.xz": lambda p: Path(p).write_bytes(lzma.compress(CSV)),
    "t.csv.zst": lambda p: Path(p).write_bytes(pa.compress(CSV, "zstd", asbytes=True)),
    "t.feather": FRAME.to_feather,
    "t.arrow": as_arrow_stream,
    "t.ftr": lambda p: FRAME.to_feather(p, version=1),
    "t.parquet": as_parts,
    "t.hive": as_bare_parts,
    "t.dask": as_dask_parts,
    "t.jsonl": lambda p: FRAME.to_json(p, orient="records", lines=True),
    "t.dta": lambda p: FRAME.to_stata(p, write_index=False),
    "t.xpt": as_transport_file,
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_gives_the_rows_that_were_saved(name):
    SAVERS[name](name)
    table, expected = load(name), make_table(FRAME)
    assert (table.name, table.target.tolist()) == ("t", expected.target.tolist())
    for features in (table.features, read_like(name, expected.layout)):
        pd.testing.assert_frame_equal(features, expected.features, rtol=1e-12, atol=0)


def test_a_zero_in_a_sas_transport_file_is_zero():
    as_transport_file("t.xpt", FRAME.assign(a=[0.0, 1.5] * 15))
    assert load("t.xpt").features["a"][:2].tolist() == [0, 1.5]


def test_partitions_are_columns():
    FRAME.to_parquet("t", partition_cols=["y"])
    assert np.bincount(load("t").target).tolist() == FRAME["y"].value_counts().sort_index().tolist()


@pytest.mark.parametrize("folder", ["lake", "lake/t", "lake/t/data", "lake/t/data/shape=flat"])
@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Paimon", "snapshot/snapshot-1"),
    ],
)
def test_a_table_format_with_old_rows_is_refused_by_name(folder, name, marker):
    Path("lake/t", marker).parent.mkdir(parents=True)
    Path("lake/t", marker).touch()
    FRAME.dropna().to_parquet("lake/t/data", partition_cols=["shape"])
    with pytest.raises(InputError, match=f"holds {name} table files"):
        load(folder)


@pytest.mark.parametrize("version", [114, 118])
def test_stata_codes_that_share_a_label_are_one_category(version):
    frame = FRAME.assign(answer=[1, 2, 8, 9, np.nan] * 6, age=[20, 31, 98, 99, 45] * 6)
    labels = {
        "answer": {1: "yes", 2: "no", 8: "unsure", 9: "unsure"},
        "age": {98: "missing", 99: "missing"},
    }
    frame.to_stata("t.dta", write_index=False, value_labels=labels, version=version)
    decoded = FRAME.assign(
        answer=["yes", "no", "unsure", "unsure", None] * 6, age=[20, 31, None, None, 45] * 6
    )
    assert load("t.dta").fingerprint == make_table(decoded).fingerprint


def with_far_cell(path, cell, value):
    book = openpyxl.Workbook()
    book.create_sheet("far")[cell] = value
    book["far"][cell].font = openpyxl.styles.Font(bold=True)
    for sheet in book:
        for number, row in enumerate([FRAME.columns, *FRAME.to_numpy(na_value=None)], 1):
            for column, content in enumerate(row, 1):
                sheet.cell(number, column, content)
    book.save(path)
    return path


def test_a_workbook_with_a_far_cell_is_refused_before_it_is_read():
    with pytest.raises(InputError, match="reach column XFD and row 5,000"):
        load(with_far_cell("t.xlsx", "XFD5000", "oops"), sheet="far")
    assert len(load("t.xlsx")) == 30  # the other sheet
    assert len(load(with_far_cell("t.xlsx", "XFD5000", None), sheet="far")) == 30  # only a format
    with pytest.raises(InputError, match=r"900 rows of 702 columns.*max_file_mb"):
        load(with_far_cell("t.xlsx", "ZZ900", "oops"), sheet="far", max_file_mb=1)


WIDE = [f"c{n}" for n in range(2000)]
SMALL_FILES_OF_LARGE_TABLES = {
    "t.jsonl": "".join(f'{{"{name}": 1}}\n' for name in WIDE),
    "t.csv": ",".join(WIDE) + "\n1,2" * 2000,
    "t.arff": "@relation r\n"
    + "".join(f"@attribute {name} real\n" for name in WIDE)
    + "@data"
    + "\n{0 1}" * 2000,
}


@pytest.mark.parametrize("name", SMALL_FILES_OF_LARGE_TABLES)
@pytest.mark.parametrize("limit", [{"max_file_mb": 10}, {"max_columns": 1999}], ids=str)
def test_a_table_past_a_limit_is_refused_before_it_takes_memory(name, limit):
    Path(name).write_text(SMALL_FILES_OF_LARGE_TABLES[name])
    tracemalloc.start()
    with pytest.raises(InputError, match=f"raise dataset.{next(iter(limit))}"):
        load(name, target="c0", **limit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # the table would take 32 MB


def test_nested_json_and_lacking_keys():
    lines = [f'{{"y": {n % 2}, "at": {{"x": {n * n}}}}}' for n in range(12)]
    Path("t.jsonl").write_text("\n".join([*lines, '{"y": 1}']))
    np.testing.assert_array_equal(load("t.jsonl").features["at.x"][-2:], [121, np.nan])
    Path("t.jsonl").write_text("\n".join([*lines, '{"y": 1']))
    with pytest.raises(InputError, match="line 13 is not JSON"):
        load("t.jsonl")


def test_arff_with_comments_after_attributes():
    head = (
        "@relation r % shop\n@attribute 'off %' integer % of {all}\n"
        "@attribute y {'5% }', high}% it's the {bill}\n@data % now\n"
    )
    Path("t.arff").write_text(head + "1,high % first\n7,'5% }'\n" * 6)
    table = load("t.arff")
    assert (table.features["off %"][1], table.classes) == (7, ("5% }", "high"))


@pytest.mark.parametrize("name", ["t.zip", "t.tgz", "t.csv.xz"])
def test_the_size_limit_holds_for_what_is_unpacked(name):
    content = b"1,2\n" * 300_000
    as_zip("t.zip", {"t.csv": content})
    as_tar("t.tgz", content)
    Path("t.csv.xz").write_bytes(lzma.compress(content, preset=0))
    with pytest.raises(InputError, match="limit of 1 MB"):
        load(name, max_file_mb=1)


def test_an_archive_of_two_tables_names_them():
    as_zip("t.zip", {"train.csv": CSV, "test.csv": CSV})
    with pytest.raises(InputError, match=r"'train.csv', 'test.csv'. Unpack it"):
        load("t.zip")


@pytest.mark.parametrize(
    "name", sorted(SAVERS.keys() - {"t.parquet", "t.hive", "t.dask", "t.jsonl"})
)
def test_a_damaged_file_is_explained(name):
    Path(name).write_bytes(b"\1\2 damaged")
    with pytest.raises(InputError, match=f"Cannot read {name}"):
        load(name)


@pytest.mark.parametrize(
    ("name", "advice"), [("t.sav", "SPSS.*read_spss"), ("t.rds", "write.csv"), ("t.7z", "Unpack")]
)
def test_other_formats_are_named_with_a_way_to_convert_them(name, advice):
    Path(name).write_bytes(CSV)
    with pytest.raises(InputError, match=advice):
        load(name)


CELLS = st.sampled_from(
    ["1", "7", "1.234", "2.5", "", "NA", "None", "nAn", " 3", "1e3", "x", "1,5", "inf", "true"]
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(CELLS, CELLS, CELLS, st.sampled_from(",;"), st.sampled_from([None, "comma"]))
def test_numbers_converted_while_reading_are_those_read_from_text(first, then, last, sep, decimal):
    def outcome():
        try:
            table = load("t.csv", decimal=decimal)
        except InputError as error:
            return str(error)
        return table.fingerprint, table.warnings

    cells = [first, then] * 15 + [last]
    frame = pd.DataFrame({"x": cells, "z": np.arange(31) % 7, "y": np.arange(31) % 2})
    frame.to_csv("t.csv", sep=sep, index=False)
    with patch.multiple(delimited, BLOCK_BYTES=100, HEAD_ROWS=12):
        quick = outcome()
        with patch.object(delimited, "plain_columns", return_value={}):
            assert quick == outcome()
