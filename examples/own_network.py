"""A network of your own on an environment of your own, from training to a video.

python own_network.py runs/catch
"""

import argparse
from pathlib import Path

import gymnasium
import numpy as np

import rlrepro

SIDE = 6


class Catch(gymnasium.Env):
    """A ball falls down a grid. The paddle goes left, stays or goes right, and scores ±1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(0, 1, (SIDE, SIDE, 1))
        self.action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, self.np_random.integers(SIDE), SIDE // 2
        return self.grid(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action - 1, 0), SIDE - 1)
        landed = self.row == SIDE - 1
        reward = (1 if self.paddle == self.column else -1) if landed else 0
        return self.grid(), reward, landed, False, {}

    def grid(self):
        grid = np.zeros((SIDE, SIDE, 1), np.float32)
        grid[self.row, self.column] = grid[-1, self.paddle] = 1
        return grid

    def render(self):
        return np.kron(255 * self.grid(), np.ones((48, 48, 3))).astype(np.uint8)


def build(input_shape):
    """From a batch of inputs to features. rlrepro adds the layers that give actions and values."""
    import tf_keras as keras  # here, so that a process that only steps Catch loads no TensorFlow

    grid = keras.Input(input_shape)
    x = keras.layers.Flatten()(keras.layers.Conv2D(4, 3, padding="same", activation="gelu")(grid))
    x = keras.layers.Dense(32)(x)
    x = keras.layers.LayerNormalization()(x + keras.layers.Dense(32, activation="gelu")(x))
    return keras.Model(grid, x)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="the run folder")
    parser.add_argument("--steps", type=int, default=8192)
    flags = parser.parse_args()

    settings = {"network": "own_network:build", "noptepochs": 4, "learning_rate": 3e-3}
    rlrepro.train(
        "ppo/cartpole-quick",
        flags.out,
        env="own_network:Catch",
        steps=flags.steps,
        overrides=settings,
    )
    # A stored run names the code that it needs, and runs it only if you say that you trust it.
    result = rlrepro.evaluate(flags.out, episodes=50, trust="own_network")
    rlrepro.viz(flags.out, flags.out / "catch.mp4", trust="own_network")
    print(f"mean return {result.mean:.2f}; watch {flags.out / 'catch.mp4'}")
