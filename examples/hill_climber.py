"""Hill climbing on a linear policy: the smallest algorithm that the runner can drive."""

import gymnasium
import numpy as np

from rlrepro.algorithm import (
    AlgorithmSettings,
    Architecture,
    Head,
    Layer,
    Policy,
    PolicySpec,
    Repeats,
    describe,
    episode_seeds,
    generator,
)


class HillClimberSettings(AlgorithmSettings):
    noise: float = 0.5  # the standard deviation of a move
    episodes: Repeats = 3  # that score a move


class HillClimber:
    settings_type = HillClimberSettings

    def __init__(self, settings, context):
        self.settings, self.seed = settings, context.seed
        self.env = gymnasium.make(context.env.id)
        info = describe(context.env)
        architecture = Architecture(
            input_shape=info.observation.shape,
            layers=[Layer(kind="dense", name="out", units=info.action.choices[0])],
            head=Head(kind="argmax"),
        )
        self.spec = PolicySpec(architecture, context.env, info.observation, info.action)
        self.theta = np.zeros(architecture.num_params, np.float32)
        self.steps, self.moves, self.best = 0, 0, None

    def step(self):
        move = generator(self.seed, "move", self.moves).normal(size=self.theta.size)
        candidate = Policy(self.spec, self.theta + self.settings.noise * move)
        returns = []
        for seed in episode_seeds(self.settings.episodes, self.seed, "play", self.moves):
            rewards, length, _ = candidate.rollout(self.env, seed=seed)
            returns.append(float(rewards.sum()))
            self.steps += length
        self.moves += 1
        if self.best is None or np.mean(returns) > self.best:
            self.theta, self.best = candidate.get_trainable_flat(), np.mean(returns)
        return {"score": self.best, "episode_returns": returns}

    def state(self):
        return {"theta": self.theta, "steps": self.steps, "moves": self.moves, "best": self.best}

    def restore(self, state):
        self.theta, self.steps = state["theta"], state["steps"]
        self.moves, self.best = state["moves"], state["best"]

    def policy(self):
        return Policy(self.spec, self.theta)

    def close(self):
        self.env.close()
