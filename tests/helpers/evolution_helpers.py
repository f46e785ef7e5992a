"""Algorithms without a runner, an evaluator that follows a script, and tiny environments."""

import json
from collections import deque
from functools import partial

import gymnasium
import numpy as np

from rlrepro.core.players.contract import Outcome
from rlrepro.neuroevolution.evaluators import pooled
from rlrepro.neuroevolution.evaluators.jobs import Evaluator
from rlrepro.runs.config.resolve import load_experiment
from rlrepro.runs.runner import Resources, make_algorithm
from support import DATA

GOLDEN = DATA / "evolution"


def golden(name):
    path = GOLDEN / name
    return json.loads(path.read_text()) if path.suffix == ".json" else dict(np.load(path))


def build(config, *, workers=1, algo=None, env=None, seed=None, journal=None, **overrides):
    experiment = load_experiment(config, algo=algo, env=env, seed=seed, overrides=overrides)
    return make_algorithm(experiment, Resources(workers=workers), journal=journal)


class MemoryJournal(list):
    def records(self):
        return list(self)


def untimed(metrics):
    clocks = ("TimeElapsed", "TimestepsPerSecond", "seconds")
    return {name: value for name, value in metrics.items() if not name.startswith(clocks)}


def outcomes(returns, lengths=1, signs=0.0, behaviours=0.0):
    columns = np.broadcast_arrays(*map(np.ravel, (returns, signs, lengths, behaviours)))
    return [
        Outcome(float(score), float(sign), int(length), np.array([behaviour]))
        for score, sign, length, behaviour in zip(*columns, strict=True)
    ]


def by_first_weight(job, weights):
    """A rule for a `Script`, under which every candidate has a score and behaviour of its own."""
    first = weights()[0]
    return outcomes(first, behaviours=first)[0]


class Script:
    """Answers each call of `evaluate` with the next of `replies`, or else job by job by `rule`."""

    def __init__(self):
        self.replies = deque()
        self.rule = lambda job, weights: outcomes(0.0)[0]  # `weights()` decodes the job
        self.calls = []  # (jobs, broadcast)

    def jobs(self, call):
        return self.calls[call][0]


class ScriptedEvaluator(Evaluator):
    def __init__(self, spec, script):
        super().__init__(spec)
        self._script = script

    def arrivals(self, jobs, broadcast):
        script = self._script
        script.calls.append((jobs, broadcast))
        if script.replies:
            yield range(len(jobs)), script.replies.popleft()
            return
        for position, job in reversed(list(enumerate(jobs))):
            weights = partial(self.decoder.weights, job.candidate, broadcast.vector)
            yield [position], [script.rule(job, weights)]

    def close(self):
        pass


class Slider(gymnasium.Env):
    """Paid for ending near a target. Episodes last 3 to 6 steps, by their seed."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps_left = 0.0, self.np_random.integers(3, 7)
        return self._observe(), {}

    def step(self, action):
        self.position += float(np.clip(action[0], -1, 1))
        self.steps_left -= 1
        return self._observe(), self.reward(), self.steps_left == 0, False, {}

    def reward(self):
        return -abs(self.position - 2) if self.steps_left == 0 else 0.0

    def _observe(self):
        return np.array([self.position, self.steps_left], np.float32)


class Rover(Slider):
    """Paid for ending far from the start, on either side."""

    def reward(self):
        return abs(self.position) if self.steps_left == 0 else 0.0


class ImpatientSlider(Slider):
    """A worker process that makes it answers after every episode, as if each took long."""

    def __init__(self):
        pooled.ANSWER_SECONDS = 0


class PoisonedSlider(Slider):
    def reward(self):
        return np.nan if self.position < 0 else 0.0


class Throttle(Slider):
    """Paid its action, which it trusts to lie within its space."""

    action_space = gymnasium.spaces.Box(2, 5, (1,))

    def step(self, action):
        observation, _, ended, _, _ = super().step(action)
        return observation, float(action[0]), ended, False, {}


class Endless(Slider):
    def step(self, action):
        return super().step(action)[0], 1.0, False, False, {}


class Bytes(gymnasium.Env):
    """Ten times: which half of the picture is lit?"""

    observation_space = gymnasium.spaces.Box(0, 255, (12, 12, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps_left = 10
        return self.picture(), {}

    def step(self, action):
        reward, self.steps_left = float(action == self.side), self.steps_left - 1
        return self.picture(), reward, self.steps_left == 0, False, {}

    def picture(self):
        self.side, picture = self.np_random.integers(2), np.zeros((12, 12, 3), np.uint8)
        picture[:, 6 * self.side : 6 * self.side + 6] = (255, 51, 0)
        return picture


class ChannelsFirst(Bytes):
    observation_space = gymnasium.spaces.Box(0, 1, (3, 12, 12))

    def picture(self):
        return super().picture().transpose(2, 0, 1) / np.float32(255)


def normalised_network(input_shape):
    import tf_keras as keras

    layers = [keras.layers.Dense(8, "tanh"), keras.layers.LayerNormalization()]
    return keras.Sequential([keras.Input(input_shape), *layers])
