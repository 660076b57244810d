"""Runs the `sh` and `python` blocks of each page, in order, in an empty folder.

A block that follows a line such as "`mine/net.py`:" is written to that file instead.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT, tabbench

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# The shell hands each command to this process, which has paid for the imports already.
SHELL = """
set -euo pipefail
tabbench() {{
    printf '%s\\0' "$@" >&{requests}; echo >&{requests}
    read -r status <&{replies}
    return "$status"
}}
"""


def reduced(words):
    if words[0] == "race":
        return [*words, "model=linear,lightgbm", "time_limit=4"]
    if words[0] not in ("run", "tune", "sweep") or "--from" in words:
        return words
    words = [re.sub(r"^(tune\.trials|seeds)=([3-9]|\d\d+)$", r"\1=2", word) for word in words]
    words = [word.replace("dataset=adult", "dataset=breast_cancer") for word in words]
    words = [word.replace("suite=quick", "dataset=iris,diabetes") for word in words]
    return [*words, "trainer.max_epochs=2", "trainer.patience=2"]


def run_shell(script):
    (asked, requests), (replies, answer) = os.pipe(), os.pipe()
    shell = subprocess.Popen(
        ["bash", "-c", SHELL.format(requests=requests, replies=replies) + script],
        pass_fds=(requests, replies),
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
    )
    os.close(requests)
    os.close(replies)
    with os.fdopen(asked) as commands, os.fdopen(answer, "w") as statuses:
        for line in commands:
            outcome = tabbench(*reduced(line.split("\0")[:-1]))
            print(line.replace("\0", " "), outcome.out, outcome.err)
            print(outcome.status, file=statuses, flush=True)
    assert shell.wait() == 0, script


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    blocks = BLOCK.findall(page.read_text())
    if not any(language in ("sh", "python") for _, language, _ in blocks):
        pytest.skip("has no examples")
    for name, language, code in blocks:
        if name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(code)
        elif language == "sh":
            run_shell(code)
        elif language == "python":
            exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor
