"""Any change to an algorithm's numbers fails here.

If it was meant, run `make fingerprints` and add a line to CHANGELOG.md. On a new machine, a
failure is a fault to find.
"""

import re

import pytest

import rlrepro
from rlrepro.gym_tf.registry import describe
from rlrepro.results.reproduce.fingerprints import DEFAULT_SET, SHIPPED_FILE, read
from rlrepro.runs.algorithms import ALGORITHMS
from rlrepro.runs.config import pins
from rlrepro.runs.config.resolve import load_experiment, shipped_names
from rlrepro.runs.exactness import why_not_exact
from support import ROOT

PROMISED = [name for name in shipped_names() if "lunarlander" not in name and "bipedal" not in name]
THE_REST = (name for name in PROMISED if name not in DEFAULT_SET)


@pytest.mark.parametrize(
    "name", [*DEFAULT_SET, *(pytest.param(x, marks=pytest.mark.regression) for x in THE_REST)]
)
def test_a_shipped_config_meets_its_fingerprint(name):
    if reason := why_not_exact(load_experiment(name), "cpu"):
        pytest.skip(f"exactness is not promised here: {reason}")
    answer = rlrepro.reproduce(name, workers=1, progress=False)
    assert answer, str(answer)


def test_every_config_but_box2ds_has_a_fingerprint_that_reaches_an_update():
    shipped = read(SHIPPED_FILE)
    assert (list(shipped.fingerprints), shipped.origin.why_not_exact) == (PROMISED, None)
    assert [name for name, rows in shipped.fingerprints.items() if rows[0][2] == rows[-1][2]] == []


def test_the_default_set_has_every_algorithm_and_both_families_on_each_kind_of_environment():
    experiments = list(map(load_experiment, DEFAULT_SET))
    assert {experiment.algorithm for experiment in experiments} == set(ALGORITHMS)
    kinds = {(hasattr(one.settings, "population"), describe(one.env).kind) for one in experiments}
    assert len(kinds) == 6


@pytest.mark.parametrize("file", ["setup.cfg", "requirements.lock"])
def test_an_installation_gets_the_versions_of_the_promise(file):
    lines = re.findall(r"^ *([\w-]+)(?:\[.*\])?==(\S+)$", (ROOT / file).read_text(), re.MULTILINE)
    pinned = {name: x for name, x in pins.shipped().items() if not name.startswith("rom-")}
    assert {name: dict(lines).get(name) for name in pinned} == pinned
