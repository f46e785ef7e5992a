import gymnasium
import numpy as np
import pytest

import rlrepro
from rlrepro.gym_tf.make import behaviour_of, make_gymnasium
from rlrepro.gym_tf.spec import EnvConfig
from support import shared_file

mujoco = pytest.importorskip("mujoco")
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

TRAINED = "golden/neuroevolution/vine/mujoco_final_xy/snapshots/snapshot_gen_0097"
MASSES = slice(45 + 19, 185, 10)  # within an observation, without the world's


def started(name):
    env = make_gymnasium(EnvConfig(id=name))
    return env, env.reset(seed=0)[0]


@pytest.fixture(scope="module")
def walker():
    return rlrepro.load_policy(shared_file(f"{TRAINED}/snapshot_parent_0097.h5"))


def test_on_the_same_body_it_steps_as_gymnasiums_humanoid_does():
    ours, first = started("Humanoid-v1")
    theirs = gymnasium.make("Humanoid-v4").unwrapped
    theirs.model, theirs.data = ours.unwrapped.model, mujoco.MjData(ours.unwrapped.model)
    np.testing.assert_array_equal(first, theirs.reset(seed=0)[0].astype("f4"))
    rng, fallen = np.random.default_rng(0), False
    while not fallen:
        action = rng.uniform(-0.4, 0.4, 17).astype("f4")
        observation, reward, fallen, *_ = theirs.step(action)
        contact_cost = 5e-7 * np.square(observation[-84:]).sum()  # which v4 drops
        result = ours.step(action)
        np.testing.assert_array_equal(result[0], observation.astype("f4"))
        assert result[1:3] == (pytest.approx(reward - min(contact_cost, 10)), fallen)


def test_an_action_beyond_the_bounds_costs_no_more_than_the_bound():
    rewards = [started("Humanoid-v1")[0].step(np.full(17, size))[1] for size in (0.3, 0.5, 3)]
    assert rewards[0] != rewards[1] == rewards[2]


def test_the_masses_are_those_that_upstreams_walker_observed(walker):
    masses = started("Humanoid-v1")[1][MASSES]
    np.testing.assert_allclose(masses, walker.spec.normaliser.mean[MASSES], rtol=2e-4)


def test_upstreams_walker_walks_as_far_and_scores_as_its_authors_recorded(walker):
    x, y, score, _ = np.loadtxt(shared_file(f"{TRAINED}/snapshot_parent_0097.dat"))
    rewards, length, position = walker.rollout()
    assert (walker.spec.env.id, length) == ("Humanoid-v1", 1000)
    assert rewards.sum() == pytest.approx(score, abs=80)  # episodes deviate by 18
    assert position == pytest.approx([x, y], abs=1.5)


def test_the_trap_stops_that_walker_and_pays_distance_alone(walker):
    rewards, _, (x, _) = walker.rollout("Humanoid-v1-trap")
    assert 4 < x < 5.4
    assert rewards.sum() == pytest.approx(x, abs=0.05)


def test_the_traps_walls_are_frictionless_boxes_where_upstream_put_them():
    model = started("Humanoid-v1-trap")[0].unwrapped.model
    walls = model.geom_type == mujoco.mjtGeom.mjGEOM_BOX
    assert model.geom_pos[walls].tolist() == [[5.5, 0, 0], [4, 1.5, 0], [4, -1.5, 0]]
    assert model.geom_size[walls].tolist() == [[0.1, 1.5, 2], [1.5, 0.1, 2], [1.5, 0.1, 2]]
    assert model.geom_condim[walls].tolist() == [1, 1, 1]


def test_the_isotropic_reward_pays_for_walking_backwards_too():
    def reward(name):
        env, observation = started(name)
        body = env.unwrapped
        body.data.qpos[0], body.data.qvel[0] = -3, -2
        body.set_state(body.data.qpos, body.data.qvel)
        assert behaviour_of(env, observation) == pytest.approx([-3, 0], abs=0.05)
        return env.step(np.zeros(17))[1]

    assert reward("Humanoid-v1") == pytest.approx(5 - 1.25 * 2, abs=0.05)
    assert reward("Humanoid-v1-isotropic") == pytest.approx(5 + 1.25 * 2, abs=0.05)


@pytest.mark.parametrize("name", ["Humanoid-v1-trap", "Hopper-v4"])
def test_a_mujoco_behaviour_is_the_centre_of_mass(name):
    env, observation = started(name)
    body = env.unwrapped
    centre = np.average(body.data.xipos[1:], axis=0, weights=body.model.body_mass[1:])
    np.testing.assert_allclose(behaviour_of(env, observation), centre[:2], atol=1e-6)


def test_mujoco_writes_no_log_into_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started("HalfCheetah-v4")
    assert not list(tmp_path.iterdir())
