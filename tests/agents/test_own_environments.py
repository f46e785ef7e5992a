"""With the shipped configs, a task is learnt in whatever units it comes."""

import gymnasium
import numpy as np
import pytest
from agent_helpers import named
from gymnasium.spaces import Box

import rlrepro


class Echo(gymnasium.Env):
    """Ten questions, each with an answer x in [-1, 1]. Answering 0 earns -5, and an end -10."""

    def __init__(self, shown=(-1, 1), asked=(-1, 1), declared=True):
        self.shown, self.asked = shown, asked
        self.observation_space = Box(*shown, (1,)) if declared else Box(-np.inf, np.inf, (1,))
        self.action_space = Box(*asked, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._question(), {}

    def step(self, action):
        assert self.asked[0] <= action[0] <= self.asked[1]
        reward, self.steps = (
            -abs(np.interp(action[0], self.asked, (-1, 1)) - self.x),
            self.steps + 1,
        )
        return self._question(), reward, self.steps == 10, False, {}

    def _question(self):
        self.x = self.np_random.uniform(-1, 1)
        return np.float32([np.interp(self.x, (-1, 1), self.shown)])


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.regression)


@pytest.mark.parametrize(
    ("config", "steps", "units", "least"),
    [
        ("ddpg/pendulum", 15_000, {"shown": (10, 30)}, -1),
        slow("ddpg/pendulum", 15_000, {"shown": (2000, 9000), "declared": False}, -1),
        slow("ddpg/pendulum", 15_000, {"shown": (0, 1e-3), "asked": (-900, -100)}, -1),
        slow("ppo/pendulum", 100_000, {"asked": (5, 35)}, -4.5),
    ],
    ids=["celsius", "unbounded", "tiny", "valve"],
)
def test_units_do_not_matter(config, steps, units, least, tmp_path):
    env = named(lambda: Echo(**units))
    rlrepro.train(config, tmp_path / "run", env=env, steps=steps, workers=1, progress=False)
    score = rlrepro.evaluate(tmp_path / "run", episodes=20, sample=False).mean
    print(score)
    assert score > least
