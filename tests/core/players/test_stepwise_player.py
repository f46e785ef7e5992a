"""The plain player on an episode that never ends."""

import tracemalloc
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from toys import cartpole_policy

from rlrepro.core.players.contract import Episode
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.errors import RunError
from rlrepro.gym_tf.host.guard import Guarded

POLICY = cartpole_policy()


class Still(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=None):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(4, np.float32), np.random.random(), self.steps == self.length, False, {}


def player(length=None, time_limit=None):
    spec = replace(POLICY.spec, env=POLICY.spec.env.model_copy(update={"episode_cap": 20}))
    return StepwisePlayer(spec, env=Guarded(Still(length), "still", time_limit))


@pytest.mark.parametrize(
    ("length", "time_limit", "cutoff", "played"),
    [
        (None, None, None, (20, True)),
        (None, None, 5, (5, True)),
        (None, None, 30, (30, True)),
        (None, 30, None, (30, False)),
        (20, None, None, (20, False)),
    ],
)
def test_the_cap_cuts_only_what_has_no_other_limit(length, time_limit, cutoff, played):
    [outcome] = player(length, time_limit).play(POLICY.theta, [Episode(0, cutoff)])
    assert (outcome.length, outcome.cut) == played


def test_it_can_be_cancelled():
    (playing := player()).cancel()
    with pytest.raises(RunError, match="cancelled"):
        playing.play(POLICY.theta, [Episode(0)])


def test_memory_does_not_grow_with_the_episode():
    def peak(steps):
        tracemalloc.start()
        player().play(POLICY.theta, [Episode(0, steps)])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(3000) < peak(100) + 10_000  # a list of the rewards would take 96,000 bytes
