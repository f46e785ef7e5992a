"""Ten questions an episode, each with an answer x in [-1, 1], shown and asked for in any units."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Task(gymnasium.Env):
    """It shows `centre` + `scale` × x within ±`slack` × `scale`, and pays for a valve set to x."""

    def __init__(self, centre=0, scale=1, slack=1, valve=(-1, 1), length=10):
        reach = np.inf if slack is None else slack * scale
        self.observation_space = Box(centre - reach, centre + reach, (1,))
        self.action_space = Box(*valve, (1,))
        self.centre, self.scale, self.valve, self.length = centre, scale, valve, length

    def see(self):
        return np.float32([self.centre + self.scale * self.x])

    def pay(self, action):
        assert self.action_space.contains(action)
        return -abs(np.interp(action[0], self.valve, (-1, 1)) - self.x)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.x = 0, self.np_random.uniform(-1, 1)
        return self.see(), {}

    def step(self, action):
        reward, self.steps = self.pay(action), self.steps + 1
        self.x = self.np_random.uniform(-1, 1)
        return self.see(), reward, self.steps == self.length, False, {}


class Picture(Task):
    """The half of an image that is lit says whether x is above 0. `layout` orders its axes."""

    def __init__(self, layout="hwc", top=255, dtype="uint8", side=36):
        super().__init__()
        sizes = {"h": side, "w": side, "c": 3, "f": 2}
        self.layout, self.top = layout, top
        self.observation_space = Box(0, top, [sizes[axis] for axis in layout], np.dtype(dtype))
        self.action_space = Discrete(2, start=5)

    def see(self):
        image = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        halves = np.split(image, 2, self.layout.index("w"))
        halves[int(self.x > 0)][:] = self.top
        return image

    def pay(self, action):
        assert self.action_space.contains(action)
        return float(action - 5 == (self.x > 0))


def normalised():
    return gymnasium.wrappers.NormalizeObservation(Task())
