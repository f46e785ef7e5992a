import numpy as np
import pytest
from made_up_runs import write_run

import rlrepro
from rlrepro.errors import RunError


@pytest.fixture
def hostile():
    """A name that means something in each of the formats."""
    return r"=_1%$x^2$ & \relax{#~} <script>alert(1)</script> [a|b]* -- `c`"


@pytest.fixture
def runs(config, hostile):
    """`all/` has three good seeds, three bad ones, one that diverged, and a hostile name."""

    def train(folder, seed=0, steps=None, **overrides):
        rlrepro.train(config, folder, seed=seed, steps=steps, overrides=overrides, progress=False)

    for level in (480, 100):
        for seed in (0, 1, 2):
            train(f"all/{level}/seed-{seed}", seed, level=level)
    with pytest.raises(RunError, match="diverged"):
        train("all/diverged", name="diverged", broken_seed=0)
    train("all/<script>alert(3)<", steps=200_000, name=hostile, level=300)
    return config.parent / "all"


@pytest.fixture
def breakout(tmp_path):
    """A tenth of PPO's Atari budget. At 100,000 k steps, its three seeds score k, 2 k and 6 k."""
    for seed, slope in enumerate((1, 2, 6)):
        scores = slope * np.arange(1, 11)
        options = {"env": "breakout", "seed": seed, "steps": 10**6}
        write_run(tmp_path / f"ppo/{seed}", "ppo/atari", scores, stride=100_000, **options)
    return tmp_path / "ppo"
