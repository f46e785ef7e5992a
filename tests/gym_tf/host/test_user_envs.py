"""Environments as users bring them: with arguments and wrappers, from old Gym, or registered."""

import sys
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import odd_envs
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rlrepro.errors import InputError
from rlrepro.gym_tf import ids, registry
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.gym_tf.pools.gymnasium_pool import GymnasiumPool
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.gym_tf.trial import try_out


def rewards_of(config, action=(0, 0)):
    with closing(make_gymnasium(config)) as env:
        env.reset(seed=0)
        rewards, ended = [], False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(action)
            rewards.append(reward)
            ended = terminated or truncated
    return rewards


def test_arguments_reach_the_environment_and_wrappers_go_on_innermost_first():
    clip = {"entry_point": "gymnasium.wrappers:ClipReward", "kwargs": {"max_reward": 5}}
    wrappers = ["odd_envs:Scaled", clip, {"entry_point": "odd_envs:Scaled", "kwargs": {"by": 10}}]
    config = EnvConfig(id="odd_envs:Sized", kwargs={"pay": 3, "length": 2}, wrappers=wrappers)
    assert rewards_of(config) == [50, 50]


def test_a_task_of_ours_with_arguments_is_played_by_gymnasium():
    config, theirs = (
        EnvConfig(id="Pendulum-v1", kwargs={"g": 1.6}),
        gymnasium.make("Pendulum-v1", g=1.6),
    )
    theirs.reset(seed=0)
    assert rewards_of(config, [0]) == [theirs.step(np.zeros(1, "f4"))[1] for _ in range(200)]
    assert registry.describe(config).kind == "gymnasium"
    assert registry.describe(EnvConfig(id="Pendulum-v1")).kind == "in_graph"


@pytest.mark.parametrize(("limit", "length"), [(None, 50), (400, 100)])
def test_the_time_limit_counts_the_steps_inside_a_wrapper(limit, length):
    skip = {"entry_point": "gymnasium.wrappers:MaxAndSkipObservation", "kwargs": {"skip": 4}}
    config = EnvConfig(id="Pendulum-v1", wrappers=[skip], max_episode_steps=limit)
    assert len(rewards_of(config, [0])) == length


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"id": "odd_envs:Sized", "kwargs": {"size": 3}}, "unexpected keyword argument 'size'"),
        ({"id": "maze", "wrappers": ["odd_envs:scaled"]}, "wrapper .* did you mean 'Scaled'"),
        ({"id": "maze", "wrappers": "builtins:id"}, "wrapper builtins:id: it returned int"),
        ({"id": "pong", "kwargs": {"mode": 1}}, "take no env.kwargs"),
        ({"id": "__main__:CartPole-v1"}, "another program defined or registered CartPole-v1"),
    ],
)
def test_what_cannot_be_made_is_refused(config, problem):
    with pytest.raises(InputError, match=problem):
        registry.describe(EnvConfig(**config))


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v0", "Pong-v0", "Humanoid-v1", "maze"])
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_class_registered_under_a_well_known_id_is_used_and_noticed(name, monkeypatch):
    config = EnvConfig(id=name)
    assert registry.customisation(config) is None
    monkeypatch.setitem(gymnasium.registry, name, EnvSpec(name, odd_envs.Sized, kwargs={"pay": 67}))
    assert rewards_of(config) == [67] * 3
    assert not registry.in_graph(config)
    assert registry.customisation(config) == "it is your own code, odd_envs:Sized"
    stored = registry.canonical(config)
    monkeypatch.undo()
    assert registry.customisation(stored) == f"it is your own code, __main__:{name}"


def test_gymnasiums_class_with_other_arguments_is_not_the_published_one(monkeypatch):
    monkeypatch.setitem(gymnasium.registry["CartPole-v1"].kwargs, "sutton_barto_reward", True)
    assert rewards_of(EnvConfig(id="CartPole-v1"), 0)[-2:] == [0, -1]
    assert registry.customisation(EnvConfig(id="CartPole-v1"))


@pytest.mark.parametrize("how", ["registered", "callable"])
def test_workers_make_what_only_this_process_has_defined(how, monkeypatch):
    make = partial(odd_envs.Sized, pay=67)
    monkeypatch.setitem(gymnasium.registry, "CartPole-v1", EnvSpec("CartPole-v1", lambda: make()))
    config = EnvConfig(id=ids.resolve("CartPole-v1" if how == "registered" else make))
    with closing(GymnasiumPool(config, 1, workers=2)) as pool:
        pool.reset([0], [3])
        assert pool.step([0], np.zeros((1, 2)))[0].tolist() == [67]


def test_an_old_gym_environment_is_seeded_drawn_and_tells_its_endings_apart():
    config = EnvConfig(id="odd_envs:OldGym")
    env = make_gymnasium(config, "rgb_array")
    expected = np.random.RandomState(4).uniform(-1, 1, 2)
    np.testing.assert_allclose(env.reset(seed=4 + 2**32)[0], expected, rtol=1e-6)
    assert env.step([-1])[1:4] == (-1, True, False)
    assert env.render()[0, 0, 0] == 40
    env.reset(seed=0)
    assert [env.step([0.5])[1:4] for _ in range(5)][-2:] == [
        (-0.5, False, False),
        (-0.5, False, True),
    ]
    assert registry.describe(config).steps_per_second == 7


OF_GYM = """
import gym
import numpy as np
from odd_envs import OldGym

class Own(OldGym, gym.Env):
    observation_space = gym.spaces.Dict(
        {"at": gym.spaces.Box(-1, 1, (2,)), "side": gym.spaces.Tuple([gym.spaces.Discrete(2)])}
    )
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self):
        return {"at": super().reset().astype("f4"), "side": (1,)}

gym.envs.register("Own-v0", entry_point=f"{__name__}:Own")
"""


@pytest.mark.filterwarnings("ignore")
def test_a_subclass_of_gyms_env_with_gyms_spaces_is_made(tmp_path, monkeypatch):
    pytest.importorskip("gym")
    (tmp_path / "of_gym.py").write_text(OF_GYM)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    env = make_gymnasium(EnvConfig(id="of_gym:Own"))
    expected = [*np.random.RandomState(4).uniform(-1, 1, 2), 0, 1]
    np.testing.assert_allclose(env.reset(seed=4)[0], expected, rtol=1e-6)
    assert registry.describe(EnvConfig(id="of_gym:Own-v0")).observation.shape == (4,)


def test_a_float64_bound_is_kept_and_other_actions_are_left_alone():
    env = odd_envs.Echo(spaces.Box(-0.1, 0.1, (3,), np.float64))
    env.step = lambda action: (np.zeros(3), 0, False, False, {"action": action})
    given = np.array([0.1, -0.1, 2], np.float32)
    assert Guarded(env, "echo", None).step(given)[4]["action"].tolist() == [0.1, -0.1, 2]


@pytest.mark.parametrize("reward", [np.array([2.5]), [2.5], np.full((1, 1), 2.5), np.float32(2.5)])
def test_a_reward_may_be_an_array_of_one_number(reward):
    env = Guarded(odd_envs.Sized(pay=reward), "sized", None)
    env.reset()
    assert env.step([0, 0])[1] == 2.5


@pytest.mark.parametrize(
    ("name", "workers", "note"),
    [
        ("Drift", 1, None),
        ("OldGym", 1, None),
        ("raises", 1, None),
        ("GlobalRandom", 1, "global generator"),
        ("Unseeded", 2, "plays differently"),
        ("Remembers", 1, "plays differently"),
    ],
)
def test_an_environment_that_does_not_repeat_gets_a_note(name, workers, note, caplog):
    assert try_out(EnvConfig(id=f"odd_envs:{name}"), workers).repeats == (note is None)
    assert note in caplog.text if note else not caplog.text
