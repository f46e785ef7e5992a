"""An instant algorithm whose training episodes score what its settings say."""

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
    broken_seed: int | None = None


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
        self.steps += 100_000
        score = (self.settings.level + self.seed) * min(self.steps / 500_000, 1)
        return {"score": score, "episode_returns": [score] * 100}

    def state(self):
        return {"steps": self.steps}

    def restore(self, state):
        self.steps = state["steps"]

    def policy(self):
        return cartpole_policy()

    def close(self):
        pass
