"""An instant algorithm whose training episodes score what its settings say."""

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from toys import cartpole_policy

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.errors import RunError

# CleanRL's CartPole row: 490.04 over the last training episodes, after 500,000 steps.
CONFIG = """
algorithm = "scripted"
steps = 500_000
[env]
id = "CartPole-v1"
[published]
source = "cleanrl"
algorithm = "PPO"
"""


class ScriptedSettings(AlgorithmSettings):
    level: float = 480.0
    spread: float = 0.0  # added to the level of even seeds, and taken from that of odd ones
    broken_seed: int | None = None
    stride: int = 100_000  # the steps of an iteration
    curve: tuple[tuple[float, float], ...] = ()  # steps and scores, in place of the climb
    column: str = "episode_returns"


class Generous(CartPoleEnv):
    """Pays 67 a step."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 67.0, *rest


class Scripted:
    """Climbs to `level` plus the seed in five iterations of 100,000 steps and 100 episodes."""

    settings_type = ScriptedSettings
    before_step = staticmethod(lambda algorithm: None)

    def __init__(self, settings, context):
        self.settings, self.seed, self.steps = settings, context.seed, 0

    def step(self):
        self.before_step(self)
        if self.seed == self.settings.broken_seed:
            raise RunError("it diverged")
        self.steps += self.settings.stride
        level = self.settings.level + self.seed + self.settings.spread * (-1) ** self.seed
        score = level * min(self.steps / 500_000, 1)
        if self.settings.curve:
            score = float(np.interp(self.steps, *zip(*self.settings.curve, strict=True)))
        column = self.settings.column
        return {"score": score, column: [score] * 100 if column.endswith("returns") else score}

    def state(self):
        return {"steps": self.steps}

    def restore(self, state):
        self.steps = state["steps"]

    def policy(self):
        return cartpole_policy()

    def close(self):
        pass
