"""The rule on real seeds: the targets that it must meet, and the table in the docs."""

from functools import cache

import pytest

from benchmarks.verdicts import pools, rates
from support import ROOT

pytestmark = pytest.mark.slow

rows = cache(lambda: list(rates.rows()))
# Its seeds deviate by half of the score, which twenty of them cannot settle.
TOO_NOISY = "es-cartpole-40"


def test_the_pools_hold_every_seed_of_every_fault():
    for name, task in pools.TASKS.items():
        sizes = {variant: len(curves) for variant, curves in pools.read(name).items()}
        faulty = dict.fromkeys(task.faults, len(pools.FAULTY_SEEDS))
        assert sizes == {pools.SOUND: len(pools.SOUND_SEEDS)} | faulty


def test_identical_code_passes_and_almost_never_fails():
    for row in (row for row in rows() if row.variant == pools.SOUND):
        assert row.baseline.share("fail") <= 0.02, row.task
        assert row.baseline.share("pass") >= 0.95 or row.task == TOO_NOISY, row.task


def test_a_fault_that_loses_more_than_the_margin_seldom_passes():
    harmful = [row for row in rows() if row.loss >= 0.25]
    assert len(harmful) >= 6
    assert all(row.baseline.share("pass") <= 0.05 for row in harmful)


def test_two_sets_of_seeds_almost_never_contradict_each_other():
    assert all(max(row.baseline.flipped, row.published.flipped) <= 0.01 for row in rows())


def test_the_docs_hold_the_table():
    assert rates.table(rows()) in (ROOT / "docs" / "verifying.md").read_text()
