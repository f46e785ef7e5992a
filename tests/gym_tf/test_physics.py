"""The native MuJoCo tasks against Gymnasium's own."""

from contextlib import closing

import numpy as np
import pytest

from rlrepro.errors import RunError
from rlrepro.gym_tf.make import behaviour_of, make_gymnasium
from rlrepro.gym_tf.physics.pool import PhysicsPool
from rlrepro.gym_tf.physics.tasks import TASKS
from rlrepro.gym_tf.pools.gymnasium_pool import GymnasiumPool
from rlrepro.gym_tf.spec import EnvConfig

pytestmark = pytest.mark.usefixtures("native")

HOPPER = EnvConfig(id="Hopper-v4")
SLOT = np.zeros(1, np.int32)


@pytest.mark.parametrize("name", TASKS)
def test_whole_episodes_agree_with_gymnasium_step_for_step(name):
    pool, twin = PhysicsPool(EnvConfig(id=name), 1), make_gymnasium(EnvConfig(id=name))
    rng, steps = np.random.default_rng(0), 0
    while steps < 300:
        seed, ended = int(rng.integers(2**63)), False
        pool.reset(SLOT, [seed])
        np.testing.assert_array_equal(pool.observation(SLOT)[0], twin.reset(seed=seed)[0])
        while not ended:
            # Some are beyond the bounds, as evolution's are.
            action = np.float32(
                0.7 * twin.action_space.high * rng.normal(size=twin.action_space.shape)
            )
            seen, reward, terminated, truncated, _ = twin.step(action)
            found = [x.item() for x in pool.step(SLOT, action[None])]
            assert found == [pytest.approx(reward, rel=1e-6, abs=2e-6), terminated, truncated]
            np.testing.assert_array_equal(pool.observation(SLOT)[0], seen)
            steps, ended = steps + 1, terminated or truncated
        np.testing.assert_array_equal(pool.final_state(SLOT)[0], behaviour_of(twin, seen))


@pytest.mark.parametrize("name", ["HalfCheetah-v4", "Reacher-v4"])
def test_a_seed_means_gymnasiums_start(name):
    """Enough of them that some normal numbers, and some goals, are drawn again."""
    pool, twin = PhysicsPool(EnvConfig(id=name), 1), make_gymnasium(EnvConfig(id=name))
    for seed in range(200):
        pool.reset(SLOT, [seed])
        np.testing.assert_array_equal(pool.observation(SLOT)[0], twin.reset(seed=seed)[0])


@pytest.mark.parametrize(
    ("saver", "loader"),
    [(PhysicsPool, PhysicsPool), (GymnasiumPool, PhysicsPool), (PhysicsPool, GymnasiumPool)],
)
def test_half_played_episodes_go_on_exactly_in_either_twin(saver, loader, caplog):
    config, rng = EnvConfig(id="Ant-v4"), np.random.default_rng(0)
    slots, actions = np.int32([0, 2]), rng.uniform(-0.3, 0.3, (40, 2, 8)).astype(np.float32)
    with closing(saver(config, 3)) as first, closing(loader(config, 3)) as second:
        first.reset(slots, np.array([5, 6]))
        for step, action in enumerate(actions[:20]):
            first.step(slots[: 1 + step % 2], action[: 1 + step % 2])
        second.restore(first.state())
        for action in actions[20:]:
            first.step(slots, action)
            second.step(slots, action)
        np.testing.assert_equal(first.state(), second.state())
    assert "did not repeat" not in caplog.text


def test_an_episode_that_cannot_be_repeated_starts_again_with_a_warning(caplog):
    pool = PhysicsPool(HOPPER, 1)
    pool.reset(SLOT, [3])
    start = pool.observation(SLOT)
    pool.step(SLOT, np.ones((1, 3)))
    saved = pool.state()
    pool.restore(saved | {"observations": saved["observations"] + 1e-3})
    np.testing.assert_array_equal(pool.observation(SLOT), start)
    assert "this resume is not exact" in caplog.text


def test_a_limit_replaces_the_tasks_own():
    pool = PhysicsPool(EnvConfig(id="Reacher-v4", max_episode_steps=60), 1)
    pool.reset(SLOT, [0])
    cut = [bool(pool.step(SLOT, np.zeros((1, 2)))[2][0]) for _ in range(60)]
    assert cut == [False] * 59 + [True]


def test_misuse_is_refused_with_the_reason():
    pool = PhysicsPool(HOPPER, 2)
    pool.reset(SLOT, [0])
    for slots, reason in ([2], "no slot 2"), ([0, 0], "given twice"), ([1], "never been reset"):
        with pytest.raises(RunError, match=reason):
            pool.step(slots, np.zeros((len(slots), 3)))
    pool.close()
    with pytest.raises(RunError, match="closed"):
        pool.step(SLOT, np.zeros((1, 3)))


def test_a_fault_has_the_words_of_the_twin():
    messages = set()
    for pool in PhysicsPool(HOPPER, 1), GymnasiumPool(HOPPER, 1):
        pool.reset(SLOT, [7])
        with pytest.raises(RunError, match="step 1 of the episode with seed 7") as raised:
            pool.step(SLOT, np.full((1, 3), np.nan))
        messages.add(str(raised.value))
    assert len(messages) == 1


@pytest.mark.parametrize(
    "keys",
    [
        {"id": "Hopper-v5"},
        {"id": "Hopper-v4", "kwargs": {"healthy_reward": 2}},
        {"id": "Hopper-v4", "wrappers": "gymnasium.wrappers:ClipAction"},
        {"id": "Hopper-v4", "rescale": True},
        {"id": "__main__:Hopper-v4"},
    ],
)
def test_anything_else_is_left_to_gymnasium(keys):
    assert PhysicsPool.supports(HOPPER)
    assert not PhysicsPool.supports(EnvConfig(**keys))


def test_so_is_the_portable_backend(monkeypatch):
    monkeypatch.setenv("RLREPRO_BACKEND", "portable")
    assert not PhysicsPool.supports(HOPPER)


def test_the_users_own_simulations_are_still_timed():
    with closing(PhysicsPool(HOPPER, 1)) as pool, closing(make_gymnasium(HOPPER)) as env:
        pool.reset(np.zeros(1, np.int32), [0])
        pool.step([0], np.zeros((1, 3)))
        env.reset(seed=0)
        env.step(np.zeros(3, np.float32))
        assert env.unwrapped.data.timer.duration.max() > 0
