import io
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabbench.errors import InputError
from tabbench.reporting.render.output import csv_text, guard, unguard
from tabbench.reporting.scores.files import read_score_file

HEADER = "dataset,model,metric,value"


def read(content):
    path = Path("s.csv")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = read_score_file(path).rows
    return rows[["dataset", "model", "metric", "value"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}\nété,NA,accuracy,0.85\n007,NA,rmse,1234.5",
        f"\ufeff{HEADER}\r\nété,NA,accuracy,85%\r\n007,NA,rmse,1.2345E+03\r\n,,,\r\n",
        f'My results\n\n{HEADER},,\nété,NA,accuracy,.85,,\n\n007,NA,rmse,"1,234.50",,\n',
        "sep=;\ndataset;model;metric;value\nété;NA;accuracy;0,85\n007;NA;rmse;1.234,5\n",
        "Value\tModel\tDataset\tMetric\n0,85\tNA\tété\tAcc\n1\xa0234,5\tNA\t007\tRMSE\n",
        f"{HEADER}\n été , NA , accuracy , 0.85\n{HEADER}\n007,NA,rmse,1234.5\n007,b,rmse,n/a\n",
        f"{HEADER}\nété,NA,accuracy,0.85\nété,NA,accuracy,0.85\n007,NA,rmse,1234.5\n007,NA,x,1",
        f"{HEADER}\ne\u0301te\u0301,NA,accuracy,0.85\n007,NA,rmse,1234.5",
        "Rank;Model;Mean Rank;été/accuracy;007/rmse\n1;NA;1;0,85;1234,5\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert read(content) == [["été", "NA", "accuracy", 0.85], ["007", "NA", "rmse", 1234.5]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_spreadsheets_encodings_are_read(encoding, line_end):
    mark = "" if encoding == "cp1252" else "\ufeff"
    content = f"{mark}{HEADER}{line_end}été €,Größe,rmse,1.5{line_end}"
    assert read(content.encode(encoding)) == [["été €", "Größe", "rmse", 1.5]]


def test_scores_may_come_through_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(f"{HEADER}\nd,m,rmse,2".encode())
    with os.fdopen(reading):
        assert read_score_file(Path(f"/dev/fd/{reading}")).rows["value"].tolist() == [2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "holds no scores"),
        ("dataset,model,score\nd,m,1", "lacks metric and value"),
        (f"{HEADER},value\nd,m,rmse,1,2", "two columns called value"),
        (f"{HEADER}\nd,m,rmse,1\ne,m,rmse,oops", "line 3, column value: 'oops' is not a number"),
        (f'{HEADER}\nd,m,rmse,"1,234"', "'1,234' could mean 1234 or 1.234"),
        (f'{HEADER}\nd,m,rmse,"0,5"\ne,m,rmse,0.25', "line 2.*'0,5' is not a number"),
        (f'{HEADER}\nd,m,rmse,1.234\ne,m,rmse,2.345\nf,m,rmse,"0,5"', "'0,5' is not a number"),
        (f"{HEADER}\nd,m,rmse,0,5", "line 2: 5 fields, but the header has 4"),
        (f"{HEADER}\nd,m,accuracy,85.2", "line 2: accuracy cannot be 85.2"),
        (f"{HEADER}\nd,m,rmse,-3", "rmse cannot be -3"),
        (f"{HEADER}\nd,m,rmse,1e999", "rmse cannot be inf"),
        (f"{HEADER}\nd,m,acuracy,0.5", "Did you mean 'accuracy'"),
        (f"{HEADER}\nd,,rmse,1", "line 2: the model is empty"),
        (f"{HEADER}\nd,m,rmse,1\nd,m,rmse,2", "line 3: a second, different rmse for m on d"),
        (f"{HEADER},status\nd,m,rmse,1,faild", "Did you mean 'failed'"),
        (b"PK\x03\x04\x14\x00\x06\x00", "s.csv is not CSV text"),
        (b"\x81\x8d\x90", "s.csv is not CSV text"),
    ],
)
def test_a_wrong_or_ambiguous_file_is_explained(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("'=+-@\t 1a.", max_size=5))
def test_the_guard_can_be_undone_and_leaves_no_formula(text):
    guarded = guard(text)
    assert unguard(guarded) == text
    if guarded.lstrip().startswith(tuple("=+-@")):
        assert guarded[0] in "+-"
        assert set(guarded) <= set("+-") or set(guarded[1:]) <= set("1. ")


def test_headers_and_text_are_guarded_but_numbers_are_not():
    frame = pd.DataFrame({"=a": ["@x", "-1"], "n": [-1.5, 2], "c": pd.Categorical(["+1+1", "+1"])})
    written = pd.read_csv(io.StringIO(csv_text(frame)), dtype=str)
    assert written.to_dict("list") == {
        "'=a": ["'@x", "-1"],
        "n": ["-1.5", "2.0"],
        "c": ["'+1+1", "+1"],
    }
