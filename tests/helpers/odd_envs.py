"""Environments as users write them, right and wrong."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Drift(gymnasium.Env):
    """A noisy walk that reuses its observation's buffer and writes to its action."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.normal(size=2), 0
        return self.position, {}

    def step(self, action):
        self.position += action + self.np_random.normal(size=2)
        action[:] = 0
        self.steps += 1
        return self.position, -abs(self.position[0]), self.steps == 30, False, {}


class Unseeded(Drift):
    def step(self, action):
        self.position += np.random.default_rng().normal()
        return super().step(action)


class Echo(gymnasium.Env):
    """Observes the action that it was given."""

    def __init__(self, action_space, observation_space=None, shown=lambda action: action):
        self.action_space, self.observation_space = action_space, observation_space or action_space
        self._shown = shown

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self._shown(action), 0, False, False, {}


class Faulty(Drift):
    """At its third step it does `fault`, having noted its own process and a child of it."""

    def __init__(self, fault):
        self._fault = fault

    def step(self, action):
        result = super().step(action)
        if self.steps < 3:
            return result
        if folder := os.environ.get("PID_FOLDER"):
            child = subprocess.Popen(["sleep", "600"], close_fds=False)
            for pid in (os.getpid(), child.pid):
                Path(folder, str(pid)).touch()
        return self._fault(*result)


def _raise(*_):
    raise ValueError("out of\nfuel")


def _crash(*_):
    os.kill(os.getpid(), signal.SIGKILL)


raises = partial(Faulty, _raise)
crashes = partial(Faulty, _crash)
exits = partial(Faulty, lambda *_: os._exit(0))
quits = partial(Faulty, lambda *_: sys.exit(0))
hangs = partial(Faulty, lambda *_: time.sleep(600))
nan_observation = partial(Faulty, lambda _, *rest: ([0, np.nan], *rest))
huge_observation = partial(Faulty, lambda _, *rest: ([1e300, 0], *rest))
wide_observation = partial(Faulty, lambda _, *rest: ([0, 0, 0], *rest))
no_observation = partial(Faulty, lambda _, *rest: ({}, *rest))
infinite_reward = partial(Faulty, lambda seen, _, *rest: (seen, np.inf, *rest))
vector_reward = partial(Faulty, lambda seen, _, *rest: (seen, np.ones(2), *rest))
no_reward = partial(Faulty, lambda seen, _, *rest: (seen, None, *rest))
old_gym_step = partial(Faulty, lambda *result: result[:4])


class Sized(Drift):
    """It pays `pay` at each step."""

    def __init__(self, pay=0, length=3):
        self._pay, self._length = pay, length

    def step(self, action):
        return super().step(action)[0], self._pay, self.steps == self._length, False, {}


class Scaled(gymnasium.RewardWrapper):
    def __init__(self, env, by=2):
        super().__init__(env)
        self._by = by

    def reward(self, reward):
        return reward * self._by


class GlobalRandom(Drift):
    def step(self, action):
        return super().step(action + np.random.normal())


class Remembers(Drift):
    resets = 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        return super().reset(seed=seed)[0] + self.resets, {}


class Box:
    """As Gym's, which is no Gymnasium space."""

    def __init__(self, size):
        self.low, self.high, self.dtype = -np.ones(size), np.ones(size), np.float32


class OldGym:
    """The interface before Gym 0.26. A time limit ends its episodes, unless it is pushed left."""

    observation_space, action_space = Box(2), Box(1)
    metadata = {"video.frames_per_second": 7}  # noqa: RUF012

    def seed(self, seed=None):
        self.random = np.random.RandomState(seed)

    def reset(self):
        self.steps = 0
        return self.random.uniform(-1, 1, 2)

    def step(self, action):
        self.steps += 1
        late = self.steps == 5
        info = {"TimeLimit.truncated": True} if late else {}
        return self.random.uniform(-1, 1, 2), -abs(action), late or action[0] == -1, info

    def render(self, mode="human"):
        return np.full((32, 32, 3), 40 * self.steps, np.uint8) if mode == "rgb_array" else None


def limited():
    return gymnasium.wrappers.TimeLimit(Drift(), 5)


def text_actions():
    return Echo(spaces.Text(3), spaces.Discrete(2))


def not_an_environment():
    return 3


def needs_an_argument(size):
    return Drift()


gymnasium.register("Drift-v0", Drift, max_episode_steps=7)
