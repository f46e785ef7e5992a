"""Upstream's habits hold on its own tasks, and spoil no other."""

from contextlib import closing

import numpy as np
import pytest
from evolution_helpers import build, untimed

SMALL = {"population": 8, "test_episodes": 2}
SMALL_GA = SMALL | {"parents": 2, "validation_candidates": 2, "validation_episodes": 2}


@pytest.mark.parametrize(
    "changes", [{}, {"action_noise": 3}, {"action_bins": 3, "action_noise": 3}]
)
def test_actions_stay_in_their_space(changes):
    settings = SMALL | {"mutation_power": 5, "cutoff": 1} | changes
    with closing(build("es/pendulum-quick", env="evolution_helpers:Throttle", **settings)) as es:
        es.step()
        assert (es.cloud().fitness.min(), es.cloud().fitness.max()) == (2, 5)


def test_on_a_papers_task_actions_are_unclipped_as_upstreams_were(script):
    policy = build("es/pendulum-quick", output_scale=1000).policy()
    assert np.abs(policy.act([[1.0, 0.0, 1.0]])).max() > 2


@pytest.mark.parametrize("model", ["Model", "ModelVirtualBN"])
def test_bytes_and_channels_first_are_the_same_picture(model):
    def history(env):
        settings = SMALL_GA | {"env": f"evolution_helpers:{env}", "model": model}
        with closing(build("ga/cartpole-quick", **settings)) as ga:
            assert ga.policy().spec.architecture.input_shape == (12, 12, 3)
            return [untimed(ga.step()) for _ in range(2)]

    rows = history("Bytes")
    assert rows == history("ChannelsFirst")
    assert rows[0]["EpRewStd"] > 0


def test_endless_episodes_are_capped_in_every_phase():
    settings = SMALL_GA | {"env": "evolution_helpers:Endless", "env.episode_cap": 20}
    with closing(build("ga/cartpole-quick", **settings)) as ga:
        row = ga.step()
    assert (row["EpLenMean"], row["score"], row["TruncatedPopulationEliteTestRewMean"]) == (20,) * 3
