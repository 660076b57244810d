import io
import os
import sys
from pathlib import Path

from tabbench.runs.log import output_to


class Console(io.StringIO):
    """Like Python's stream for a Windows console, it fails once its descriptor is a file."""

    def __init__(self, descriptor):
        super().__init__()
        self.descriptor, self.device = descriptor, os.fstat(descriptor)

    def write(self, text):
        if not os.path.samestat(os.fstat(self.descriptor), self.device):
            raise OSError("The handle is invalid")
        return super().write(text)


def test_all_output_goes_to_the_log_and_afterwards_to_the_console(monkeypatch):
    monkeypatch.setattr(sys, "stdout", Console(1))
    monkeypatch.setattr(sys, "stderr", Console(2))
    with output_to(Path("log.txt")):
        print("größe")
        os.write(2, b"native\n")
        print("warning", file=sys.stderr)
    print("after")
    assert Path("log.txt").read_text("utf-8").split() == ["größe", "native", "warning"]
    assert sys.stdout.getvalue() == "after\n"
