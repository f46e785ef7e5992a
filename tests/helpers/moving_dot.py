"""An environment whose pictures say which step they show, and a snapshot that plays it."""

import gymnasium
import numpy as np

from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.policy import Policy, save_policy
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.spec import EnvConfig

SIDE = 20


class Dot(gymnasium.Env):
    """A red pixel on blue moves one place a step, in reading order. Action 1 pays the seed + 1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    length = 12

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.place, self.pay = 0, (seed or 0) + 1
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.place += 1
        return (
            np.ones(1, np.float32),
            float(action * self.pay),
            self.place == self.length,
            False,
            {},
        )

    def render(self):
        picture = np.full((SIDE * SIDE, 3), (0, 0, 255), np.uint8)
        picture[self.place % len(picture)] = (255, 0, 0)
        return picture.reshape(SIDE, SIDE, 3)


class Endless(Dot):
    length = None


class Fast(Dot):
    metadata = Dot.metadata | {"render_fps": 100}
    length = 100


class Blind(Dot):
    render = gymnasium.Env.render


class BrokenRender(Dot):
    """Breaks once the film has begun."""

    def render(self):
        if self.place == 3:
            raise KeyError("camera")
        return super().render()


class Unrepeatable(Dot):
    def step(self, action):
        self.pay = np.random.default_rng().random()
        return super().step(action)


def write_snapshot(path, env="Dot", outputs=(0, 1), weights=(0, 0)):
    """The arguments that play it."""
    config = EnvConfig(id=f"moving_dot:{env}")
    info = registry.describe(config)
    layers = (Layer(kind="dense", name="out", units=2),)
    architecture = Architecture(input_shape=(1,), layers=layers, head=Head(kind="categorical"))
    spaces = {"observation_space": info.observation, "action_space": info.action}
    path.parent.mkdir(parents=True, exist_ok=True)
    save_policy(Policy(PolicySpec(architecture, **spaces, env=config), [*weights, *outputs]), path)
    return [str(path), "--env", config.id]
