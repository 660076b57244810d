import re

from helpers import CATALOG, ROOT, tabbench
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.data.loading import load_table


def test_the_uci_suite_is_as_its_credits_say():
    credits = (ROOT / "datasets" / "README.md").read_text()
    stated = re.findall(r"^\| `(\w+)` \|.*?\|.*?\| ([\d,]+) \| (.*?) \|", credits, re.M)
    found = []
    for settings in compose_settings([parse_override("suite=uci")], CATALOG):
        table = load_table(settings.dataset, settings.split)
        task = f"{len(table.classes)} classes" if table.task == "multiclass" else table.task
        found.append((table.name, f"{len(table):,}", task))
    assert found == stated
    assert len(found) == 16


def test_a_misspelt_table_gets_a_suggestion():
    outcome = tabbench("data", "dataset=uci", "dataset.id=germn")
    assert (outcome.status, "Did you mean 'german'" in outcome.err) == (2, True)
