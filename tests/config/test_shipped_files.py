"""Our own files are merged without Hydra's composer, which must make no difference."""

import pytest
from omegaconf import OmegaConf

from helpers import CATALOG


@pytest.mark.parametrize(
    "words",
    [
        ["model=ftt_paper"],
        ["model=lightgbm", "protocol=tabarena", "cluster=slurm"],
        ["model=tabr_paper", "space=mlp"],
        ["model=tabicl"],
        ["dataset=csv", "split=time"],
        ["dataset=openml_task", "suite=uci"],
    ],
)
def test_the_plain_merge_is_what_hydra_composes(words):
    ours, hydras = CATALOG._merged(words), CATALOG._by_hydra(words)
    assert repr(OmegaConf.to_container(ours)) == repr(OmegaConf.to_container(hydras))
    assert OmegaConf.is_struct(ours)
