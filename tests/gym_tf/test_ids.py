"""What users type as an environment, and the spaces that they give it."""

import re
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from odd_envs import Drift, Echo

from rlrepro.errors import InputError
from rlrepro.gym_tf import ids, registrations, registry
from rlrepro.gym_tf.host.guard import Guarded
from rlrepro.gym_tf.make import make_gymnasium
from rlrepro.gym_tf.pools.gymnasium_pool import GymnasiumPool
from rlrepro.gym_tf.spec import EnvConfig


@pytest.mark.parametrize(
    ("typed", "canonical", "change"),
    [
        ("gym.CartPole-v1", "CartPole-v1", None),
        ("cartpole", "CartPole-v1", None),
        ("CartPole-v0", "CartPole-v0", None),
        ("Pendulum-v0", "Pendulum-v1", "speed is clipped"),
        ("LunarLanderContinuous-v2", "LunarLanderContinuous-v3", "bounds are wider"),
        ("BipedalWalker-v2", "BipedalWalker-v3", "lidar"),
        ("Hopper-v1", "Hopper-v4", "today's MuJoCo"),
        ("Humanoid-v2", "Humanoid-v4", "no contact cost"),
        ("Humanoid-v1", "Humanoid-v1", "rebuilt"),
        ("Humanoid-v1-deceptive-trap", "Humanoid-v1-trap", "rebuilt"),
        ("FrostbiteNoFrameskip-v4", "frostbite", "emulator"),
        ("SpaceInvaders", "space_invaders", "emulator"),
        ("ALE/MsPacman-v5", "ms_pacman", "emulator"),
        ("Maze", "maze", None),
    ],
)
def test_an_id_has_one_spelling_and_says_what_changed(typed, canonical, change):
    assert ids.resolve(typed) == canonical == ids.resolve(canonical)
    departures = ids.departures(typed)
    assert change in departures[0] if change else not departures


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("CartPol-v1", "did you mean 'CartPole-v1'"),
        ("FrostbiteNoFrameskip-v9", "unknown environment"),
        ("FrosbiteNoFrameskip-v4", "did you mean 'frostbite'"),
        ("", "unknown environment"),
        ("odd_envs.py:Drift", "write module:callable"),
        ("nowhere:make", "no module 'nowhere' in the working folder"),
        ("odd_envs:drift", "did you mean 'Drift'"),
        ("odd_envs:not_an_environment", "returned int"),
        ("odd_envs:needs_an_argument", "making it raised TypeError"),
        ("odd_envs:text_actions", "wrap it to take Discrete"),
    ],
)
def test_a_bad_id_is_refused_with_the_remedy(typed, remedy):
    with pytest.raises(InputError, match=remedy):
        registry.describe(EnvConfig(id=typed))


def test_every_old_version_of_gymnasiums_tasks_runs_or_names_the_id_that_does():
    specs = [spec for spec in registrations.stock().values() if spec.namespace is None]
    olds = {f"{spec.name}-v{version}" for spec in specs for version in range(spec.version + 1)}
    successors = set()
    for old in sorted(old for old in olds if not old.startswith("GymV")):
        try:
            successors.add(ids.spelt_out(EnvConfig(id=old), ids.resolve(old)).id)
        except InputError as error:
            successors.add(re.search(r"; use ([\w-]+)", str(error))[1])
    assert len(successors) > 35
    for name in successors:
        with closing(make_gymnasium(EnvConfig(id=name))) as env:
            env.reset(seed=0)


def test_a_missing_extra_is_named(monkeypatch):
    def make(*_, **__):
        raise gymnasium.error.DependencyNotInstalled("Box2D is not installed")

    monkeypatch.setattr(gymnasium, "make", make)
    with pytest.raises(InputError, match=r"(?i)run .*pip install .*box2d"):
        registry.describe(EnvConfig(id="LunarLander-v3"))


def test_workers_find_a_module_in_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "beside_me.py").write_text("from odd_envs import limited as make")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with closing(GymnasiumPool(EnvConfig(id="beside_me:make"), 1, workers=2)) as pool:
        pool.reset([0], [3])
        np.testing.assert_allclose(pool.observation([0])[0], Drift().reset(seed=3)[0])


def test_workers_learn_a_registration_made_in_this_process(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Local-v0", lambda: Drift())
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with closing(GymnasiumPool(EnvConfig(id=spec.id), 2, workers=2)) as pool:
        pool.reset([1], [3])
        np.testing.assert_allclose(pool.observation([1])[0], Drift().reset(seed=3)[0])


@pytest.mark.parametrize(("limit", "length"), [(None, 5), (2, 2), (9, 9)])
def test_max_episode_steps_replaces_the_environments_own_limit(limit, length):
    env = make_gymnasium(EnvConfig(id="odd_envs:limited", max_episode_steps=limit))
    env.reset()
    assert [env.step([0, 0])[3] for _ in range(length)] == [False] * (length - 1) + [True]


@pytest.mark.parametrize(
    ("env", "action", "observation"),
    [
        (Echo(spaces.Discrete(3, start=5)), 2, [0, 0, 1]),
        (Echo(spaces.MultiDiscrete([2, 3])), [1, 2], [1, 2]),
        (Echo(spaces.MultiDiscrete([2, 2], start=[-1, 4])), [0, 1], [1, 0, 0, 1]),
        (Echo(spaces.MultiBinary([1, 2])), [1, 0], [1, 0]),
        (Echo(spaces.Box(0, 9, (2, 1), np.float64)), [3, 4], [[3], [4]]),
        (Echo(spaces.Box(0, 9, ())), [3], [3]),
        (
            Echo(
                spaces.Discrete(2),
                spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 9)),
                lambda action: {"a": action, "b": [7]},
            ),
            1,
            [0, 1, 7],
        ),
    ],
)
def test_odd_spaces_become_plain_ones(env, action, observation):
    guarded = Guarded(env, "echo", None)
    guarded.reset()
    seen = guarded.step(np.array(action))[0]
    assert (seen.tolist(), seen.dtype) == (observation, np.float32)
