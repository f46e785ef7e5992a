"""Building agents for tests, and reading the recordings of the originals."""

import sys
from contextlib import closing
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import count

import gymnasium
import numpy as np
from gymnasium import spaces

from rlrepro.core.algorithm import Context
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.runs.algorithms import algorithm_class
from support import DATA

_numbers = count()
sys.modules["made_for_tests"] = module_from_spec(ModuleSpec("made_for_tests", None))


def named(factory):
    """An id for an environment that lives in this process alone."""
    name = f"env{next(_numbers)}"
    setattr(sys.modules["made_for_tests"], name, factory)
    return f"made_for_tests:{name}"


def agent(algorithm, env, *, limit=None, seed=0, steps=None, workers=1, **settings):
    kind = algorithm_class(algorithm)
    config = env if isinstance(env, EnvConfig) else EnvConfig(id=env, max_episode_steps=limit)
    if config.rescale is None:  # hand calculations and recordings are in the environment's units
        config = config.model_copy(update={"rescale": False})
    return closing(kind(kind.settings_type(**settings), Context(config, seed, steps, workers)))


def env_shaped(observation_shape, action_space):
    class Shaped(gymnasium.Env):
        def __init__(self):
            self.observation_space = spaces.Box(-np.inf, np.inf, observation_shape)
            self.action_space = action_space

        def reset(self, *, seed=None, options=None):
            return np.zeros(observation_shape, np.float32), {}

    return EnvConfig(id=named(Shaped), max_episode_steps=64)


class Recording:
    """A file of tests/data/agents. `names` maps our layers to upstream's."""

    def __init__(self, name):
        with np.load(DATA / "agents" / f"{name}.npz") as file:
            self.arrays = dict(file)

    def __getitem__(self, key):
        array = self.arrays[key]
        if array.dtype.kind == "f":
            return array.astype(np.float32) if array.ndim else array.item()
        return array.astype(np.int32) if array.dtype.kind == "i" else array

    def theta(self, prefix, rename, *architectures):
        """`rename(layer, part)` is upstream's name for one of our variables."""
        names = [v.name.split("/") for a in architectures for v in a.variables()]
        return np.concatenate([self[f"{prefix}/{rename(*name)}"].ravel() for name in names])

    def check_weights(self, prefix, theta, rename, *architectures):
        expected = self.theta(prefix, rename, *architectures)
        np.testing.assert_allclose(theta, expected, rtol=0, atol=1e-6, err_msg=prefix)

    def check_gradient(self, prefix, gradient, rename, *architectures):
        """A variable that the recording leaves out has no gradient."""
        for architecture in architectures:
            for name, ours in architecture.unflatten(gradient).items():
                key = f"{prefix}/{rename(*name.split('/'))}"
                expected = self.arrays.get(key, np.zeros_like(ours)).reshape(ours.shape)
                tolerance = 1e-5 * np.abs(expected).max()
                np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance, err_msg=key)
            gradient = gradient[architecture.num_params :]


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)


def time_major(rows, envs):
    """stable-baselines' rows, which run through one environment after another, as [T, B, ...]."""
    return rows.reshape(envs, -1, *rows.shape[1:]).swapaxes(0, 1)


def stable_baselines_name(layer, part, recurrent=False):
    if layer == "head":
        return "model/pi/logstd"
    if recurrent:
        layer = "lstm1" if "lstm" in layer else layer.replace("shared", "pi")
    return f"model/{layer}/{part}"


class Cue(gymnasium.Env):
    """Seven steps that each pay up to 1 for acting on a coin toss; ignoring it earns about 3.5.

    With `hidden`, only the first observation shows the toss.
    """

    def __init__(self, action_space, shape=(2,), hidden=False):
        self.action_space, self.hidden = action_space, hidden
        self.observation_space = spaces.Box(-1, 1, shape)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.toss, self.steps = int(self.np_random.integers(2)), 0
        return self._observation(), {}

    def step(self, action):
        space = self.action_space
        if isinstance(space, spaces.Box):
            target = space.high if self.toss else space.low
            reward = 1 - np.mean(np.abs(action - target) / (space.high - space.low))
        else:
            reward = np.mean(np.asarray(action) == self.toss)
        self.steps += 1
        return self._observation(), float(reward), self.steps == 7, False, {}

    def _observation(self):
        shown = 0 if self.hidden and self.steps else 2 * self.toss - 1
        return np.full(self.observation_space.shape, shown, np.float32)


def cue(*arguments, **options):
    return EnvConfig(id=named(lambda: Cue(*arguments, **options)), max_episode_steps=7)


class Counter(gymnasium.Env):
    """Shows the steps taken and pays the whole number 1 for each. `mishap(total)` may replace a
    step's result, where `total` counts across episodes."""

    def __init__(self, ends_at=None, mishap=lambda total: None):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Discrete(2)
        self.ends_at, self.mishap, self.total = ends_at, mishap, 0

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps, self.total = self.steps + 1, self.total + 1
        observation, reward = self.mishap(self.total) or ([self.steps], 1)
        return observation, reward, self.steps == self.ends_at, False, {}

    def render(self):
        raise AssertionError("nothing may render unless asked")
