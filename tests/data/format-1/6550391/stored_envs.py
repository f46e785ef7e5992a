"""The users' environments that the runs beside this file were trained on."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Task(gymnasium.Env):
    """The control: ten questions, each with an answer x in [-1, 1]. The best return is 0."""

    observation_space = action_space = Box(-1, 1, (1,))

    def draw(self):
        self.x = self.np_random.uniform(-1, 1)
        return self.see()

    def see(self):
        return np.float32([self.x])

    def pay(self, action):
        return -abs(float(action[0]) - self.x)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        reward, self.steps = self.pay(action), self.steps + 1
        return self.draw(), reward, self.steps == 10, False, {}


class Celsius(Task):
    observation_space = Box(10, 30, (1,))

    def see(self):
        return np.float32([20 + 10 * self.x])


class Valve(Task):
    action_space = Box(5, 35, (1,))

    def pay(self, action):
        return -abs((float(action[0]) - 20) / 15 - self.x)


class Throttle(Task):
    def pay(self, action):
        return float(action[0])


class Side(Task):
    """Is x above 0? The best return is 10, and chance is 5."""

    action_space = Discrete(2)

    def pay(self, action):
        return float(action == (self.x > 0))


class Grid(Side):
    observation_space = Box(0, 1, (4, 4, 2), np.uint8)

    def see(self):
        grid = np.zeros((4, 4, 2), np.uint8)
        grid[0, 0, 0] = self.x > 0
        return grid


class Warm(Side):
    observation_space = Box(0, 40, (1,))

    def draw(self):
        if self.steps == 0:
            self.x = self.np_random.choice([-1.0, 1.0])
        return np.float32([20 + 5 * self.x + self.np_random.normal(0, 0.5)])


class Bytes(Side):
    observation_space = Box(0, 255, (36, 36, 3), np.uint8)

    def see(self):
        image = np.zeros((36, 36, 3), np.uint8)
        image[:, slice(18, 36) if self.x > 0 else slice(18)] = 255
        return image


class ChannelsFirst(Bytes):
    observation_space = Box(0, 1, (4, 36, 36))

    def see(self):
        return np.stack([super().see()[..., 0] / np.float32(255)] * 4)
