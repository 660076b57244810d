import errno
from pathlib import Path

import pytest

from tabbench.errors import StoreError
from tabbench.store.files import atomic, write_text


def test_a_file_appears_only_when_it_is_whole():
    path = Path("new/folder/file.txt")
    with atomic(path) as draft:
        draft.write_text("whole")
        assert not path.exists()
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "whole"


def test_a_folder_replaces_the_old_one_entirely():
    write_text(Path("model/old"), "")
    with atomic(Path("model")) as draft:
        draft.mkdir()
        (draft / "new").touch()
    assert sorted(Path().rglob("*")) == [Path("model"), Path("model/new")]


@pytest.mark.parametrize(
    ("raised", "expected"),
    [
        (OSError(errno.ENOSPC, "No space left"), StoreError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_keeps_the_old_content_and_leaves_no_draft(raised, expected):
    path = Path("file.txt")
    write_text(path, "old")

    def write_half():
        with atomic(path) as draft:
            draft.write_text("ne")
            raise raised

    with pytest.raises(expected):
        write_half()
    assert list(Path().iterdir()) == [path]
    assert path.read_text() == "old"


def test_an_error_of_the_file_system_names_the_path():
    Path("results").touch()
    with pytest.raises(StoreError, match="Could not write results/runs/file: Not a directory"):
        write_text(Path("results/runs/file"), "")


def test_text_is_stored_as_utf8_with_its_own_line_ends():
    write_text(Path("file"), "é\r\n\n")
    assert Path("file").read_bytes() == b"\xc3\xa9\r\n\n"
