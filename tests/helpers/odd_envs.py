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


def limited():
    return gymnasium.wrappers.TimeLimit(Drift(), 5)


def text_actions():
    return Echo(spaces.Text(3), spaces.Discrete(2))


def not_an_environment():
    return 3


def needs_an_argument(size):
    return Drift()


gymnasium.register("Drift-v0", Drift, max_episode_steps=7)
