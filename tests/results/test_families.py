"""The quick tier of `make regression`: each family against a published curve, sound and broken.

Every run has one core, so that it stays in this process and meets the fault that is patched in.
"""

import pytest

import rlrepro
from rlrepro.agents import a2c, ddpg, ppo
from rlrepro.neuroevolution.search.generation import Generation

pytestmark = [pytest.mark.regression, pytest.mark.quick]

# No published curve of A3C leaves random play within minutes. A2C, which shares its targets, loss
# and update, has one that does. The PPO paper's A2C will not do: its settings are unstated, and
# Stable-Baselines3 misses its curve as we do (docs/results.md).
BASELINES = {"published.source": "baselines"}

# The longest first, so that the cores end together.
FAMILIES = {
    "ga/frostbite": {"env": "asterix", "iterations": 1},
    "a2c/atari-zoo": {"env": "seaquest", "steps": 250_000, "overrides": BASELINES},
    "ddpg/mujoco-tianshou": {"env": "HalfCheetah-v4", "steps": 25_000},
    "ppo/mujoco": {"env": "InvertedPendulum-v4", "steps": 50_000, "seeds": 3},
}


def negated(function):
    return lambda *arguments: -function(*arguments)


FAULTS = {
    "ga/frostbite": (Generation, "fitness", property(negated(Generation.fitness.fget))),
    "a2c/atari-zoo": (a2c, "discounted_returns", negated(a2c.discounted_returns)),
    "ddpg/mujoco-tianshou": (ddpg.DDPG, "targets", lambda self, learners, batch: batch.rewards),
    "ppo/mujoco": (ppo.PPO, "standardised", negated(ppo.PPO.standardised)),
}


def judged(config, out):
    flags = {"seeds": 1, "workers": 1, "progress": False} | FAMILIES[config]
    verification = rlrepro.verify(config, out=out, **flags)
    print(verification)
    (result,) = verification.results
    assert result.interval, result.reason  # or the rule was never applied
    return result


@pytest.mark.parametrize("config", FAMILIES)
def test_a_family_follows_its_published_curve(config, tmp_path):
    result = judged(config, tmp_path)
    assert result.verdict != "fail", result.reason
    if result.verdict != "pass":  # as about one sound seed in six is (docs/verifying.md)
        pytest.xfail(result.reason)


@pytest.mark.parametrize("config", FAMILIES)
def test_a_broken_family_fails(config, tmp_path, monkeypatch):
    """Selection of the worst, a wrong sign on the returns or the advantages, or no bootstrap."""
    monkeypatch.setattr(*FAULTS[config])
    assert judged(config, tmp_path).verdict == "fail"
