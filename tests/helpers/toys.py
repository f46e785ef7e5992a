"""A hand-made policy and an instant algorithm, for testing what surrounds the real ones."""

import numpy as np

from rlrepro.core.algorithm import AlgorithmSettings
from rlrepro.core.cloud import Cloud
from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.core.seeds import generator
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.schema import Count

# Pushes the cart the way that the pole is falling.
BALANCING = [0, 0, 0, 0.5, 0, 10, 0, 3, 0, 0]


def cartpole_policy(theta=BALANCING, **changes):
    env = EnvConfig(id="CartPole-v1")
    info = registry.describe(env)
    layers = (Layer(kind="dense", name="out", units=2),)
    architecture = Architecture(input_shape=(4,), layers=layers, head=Head(kind="categorical"))
    fields = {"observation_space": info.observation, "action_space": info.action, "env": env}
    return Policy(PolicySpec(architecture, **fields | changes), theta)


class WalkSettings(AlgorithmSettings):
    stride: float = 1.0
    offspring: Count = 5
    limit: float | None = 1.0


class RandomWalk:
    settings_type = WalkSettings
    before_step = staticmethod(lambda walk: None)

    def __init__(self, settings, context):
        self.settings, self.context = settings, context
        self.steps, self.theta = 0, np.zeros(10, np.float32)

    def step(self):
        self.before_step(self)
        move = generator(self.context.seed, self.steps).normal(size=10).astype(np.float32)
        self.theta = self.theta + self.settings.stride * move
        self.steps += 10
        return {"score": self.theta[0], "undefined": float("nan")}

    def state(self):
        return {"steps": self.steps, "theta": self.theta}

    def restore(self, state):
        self.steps, self.theta = state["steps"], state["theta"]

    def policy(self):
        return cartpole_policy(self.theta)

    def cloud(self):
        fitness = generator(0, self.steps).permutation(self.settings.offspring).astype(float)
        spec = self.policy().spec
        return Cloud(spec, fitness, fitness[:, None], fitness, {"twice": 2 * fitness}, {})

    def close(self):
        pass
