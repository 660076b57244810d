from pathlib import Path

import pytest

from tabbench.store.code import OwnCode

CODE = """\
def scaled(x, by=None, *rest, exact=False):
    return f"{x = :>{by}} {{é}}" "!", x[0:], {**rest, None: 1}
"""


def source_of(text):
    Path("own.py").write_text(text, encoding="utf-8")
    return OwnCode.of("own.scaled", [str(Path.cwd())])


def test_the_hashes_never_move():
    assert source_of(CODE).fingerprint == "40f31a3a88141dbf"  # on Python 3.11, 3.12 and 3.14
    assert source_of(CODE).byte_fingerprint == "d6bb7cb9d3e48570"  # as the first release gave it


def test_comments_docstrings_and_layout_do_not_count():
    restyled = """\
'''Sizes.'''


def scaled(
    x, by = None, *rest, exact = False,  # by how much
):
  "Scale it."
  return (f'{x = :>{by}} {{\\xe9}}!', x[0x0 :], {**rest, None: 1,})
"""
    assert source_of(restyled).fingerprint == source_of(CODE).fingerprint


@pytest.mark.parametrize(
    ("old", "new"),
    [("by=None", "by"), ("False", "0"), ("0:", ":0"), ("0:", ":"), ("1}", "1.0}"), ("x = ", "x=")],
)
def test_the_smallest_change_of_meaning_counts(old, new):
    assert source_of(CODE.replace(old, new)).fingerprint != source_of(CODE).fingerprint


def test_a_helper_that_cannot_be_found_now_is_no_edit():
    Path("helper.py").write_text("SIZE = 1")
    source = source_of("import helper\n" + CODE)
    source.copy_to(run := Path("results/runs/one"))
    Path("helper.py").unlink()
    assert source_of("import helper\n" + CODE).made(run, source.fingerprint)
    assert not source_of(CODE).made(run, source.fingerprint)
