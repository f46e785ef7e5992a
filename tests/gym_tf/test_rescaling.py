"""Off the papers' tasks, every algorithm and `Policy.act` see an environment in one way."""

import numpy as np
import pytest
import questions

import rlrepro
from rlrepro.core.network.actions import choose
from rlrepro.core.network.architecture import Head
from rlrepro.core.network.inputs import encode
from rlrepro.errors import InputError
from rlrepro.gym_tf import registry, rescaling
from rlrepro.gym_tf.spaces import box
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.gym_tf.trial import try_out

INF = np.inf
SMALL = {
    "ppo/pendulum": {"n_envs": 2, "n_steps": 20, "nminibatches": 1, "steps_per_iteration": 40},
    "ddpg/pendulum": {"steps_per_iteration": 200, "nb_train_steps": 2},
    "es/pendulum-quick": {"population": 8, "test_episodes": 1, "observation_share": 1},
    "ga/cartpole-quick": {"model": "Model", "population": 4, "parents": 2, "test_episodes": 1}
    | {"validation_candidates": 2, "validation_episodes": 1},
    "ppo/cartpole-quick": {"policy": "CnnPolicy", "cnn_extractor": "nips", "n_envs": 1}
    | {"n_steps": 10, "noptepochs": 1, "steps_per_iteration": 10},
}


def train(out, config, name, kwargs, iterations=1, **more):
    overrides = SMALL[config] | {f"env.kwargs.{key}": value for key, value in kwargs.items()} | more
    options = {"iterations": iterations, "workers": 1, "progress": False}
    return rlrepro.train(config, out, env=f"questions:{name}", overrides=overrides, **options)


def played_by_hand(policy, env):
    observation, total, ended = env.reset(seed=0)[0], 0, False
    while not ended:
        observation, reward, ended, _, _ = env.step(policy.act(observation[None])[0])
        total += reward
    return total


@pytest.mark.parametrize(
    ("config", "is_rescaled"),
    [
        ({"id": "Pendulum-v0"}, False),
        ({"id": "Hopper-v5", "kwargs": {"reset_noise_scale": 0}}, False),
        ({"id": "Humanoid-v1-trap"}, False),
        ({"id": "PongNoFrameskip-v4"}, False),
        ({"id": "CarRacing-v3"}, True),
        ({"id": "ale_py:ALE/Pong-v5"}, True),
        ({"id": "Pendulum-v1", "wrappers": "gymnasium.wrappers:ClipAction"}, True),
        ({"id": "Pendulum-v1", "rescale": True}, True),
        ({"id": "questions:Task", "rescale": False}, False),
    ],
)
def test_only_the_papers_tasks_are_taken_as_they_come(config, is_rescaled):
    assert registry.is_rescaled(EnvConfig(**config)) == is_rescaled


@pytest.mark.parametrize("config", ["ppo/pendulum", "ddpg/pendulum", "es/pendulum-quick"])
def test_other_units_train_to_the_same_weights(config, tmp_path):
    units = {"centre": 20, "scale": 10, "valve": [5, 35]}
    train(tmp_path / "plain", config, "Task", {})
    train(tmp_path / "other", config, "Task", units)
    plain, other = (rlrepro.load_policy(tmp_path / name) for name in ("plain", "other"))
    np.testing.assert_allclose(other.theta, plain.theta, atol=1e-4)
    score = rlrepro.evaluate(tmp_path / "plain", episodes=1, progress=False).mean
    assert played_by_hand(other, questions.Task(**units)) == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("config", ["ga/cartpole-quick", "ppo/cartpole-quick"])
def test_bytes_with_channels_first_train_to_the_weights_of_a_plain_image(config, tmp_path):
    plain = train(tmp_path / "plain", config, "Picture", {"top": 1, "dtype": "float32"})
    other = train(tmp_path / "other", config, "Picture", {"layout": "chw"})
    assert other.weights_sha256 == plain.weights_sha256
    policy, env = rlrepro.load_policy(other.run), questions.Picture("chw")
    score = rlrepro.evaluate(policy, episodes=1, progress=False).mean
    assert played_by_hand(policy, env) == policy.rollout(env)[0].sum() == score


@pytest.mark.parametrize(
    ("layout", "channels"), [("hwc", 3), ("chw", 3), ("hw", 1), ("fhwc", 6), ("fchw", 6)]
)
@pytest.mark.parametrize(("top", "dtype"), [(255, "uint8"), (1, "uint8"), (255, "float32")])
def test_an_image_is_seen_in_zero_to_one_with_its_channels_last(layout, channels, top, dtype):
    kwargs = {"layout": layout, "top": top, "dtype": dtype}
    space = registry.describe(EnvConfig(id="questions:Picture", kwargs=kwargs)).observation
    image, _ = questions.Picture(**kwargs).reset(seed=0)  # whose x is above 0
    expected = np.zeros((1, 36, 36, channels))
    expected[:, :, 18:] = 1
    np.testing.assert_array_equal(encode(space, image[None]), expected)


@pytest.mark.parametrize(
    ("own", "seen"),
    [
        ((3, 210, 160), (210, 160, 3)),
        ((8, 8, 12), (8, 8, 12)),
        ((12, 8, 8), (8, 8, 12)),
        ((6, 7, 2), (6, 7, 2)),
        ((4, 17), (4, 17)),
    ],
)
def test_layouts_are_told_apart(own, seen):
    assert rescaling.observations(box(np.zeros(own), np.ones(own))).shape == seen


@pytest.mark.parametrize("slack", [1, 1e4, None])
@pytest.mark.parametrize(("centre", "scale"), [(20, 10), (1e5, 1e3), (0, 1e-4)])
def test_observations_at_any_scale_and_in_any_bounds_fill_minus_one_to_one(centre, scale, slack):
    kwargs = {"centre": centre, "scale": scale, "slack": slack}
    config = EnvConfig(id="questions:Task", kwargs=kwargs)
    view = try_out(config).view
    assert bool(view) == (slack != 1)
    space = registry.describe(config.model_copy(update=view)).observation
    ends = encode(space, np.array([[centre - scale], [centre + scale]]))
    assert ends[:, 0] == pytest.approx([-1, 1], abs=0.02)


def test_measured_bounds_hold_across_a_resume_and_a_warm_start(tmp_path):
    units = {"centre": 1e5, "scale": 1e3, "slack": None}
    train(tmp_path / "parts", "ppo/pendulum", "Task", units)
    parts = rlrepro.resume(tmp_path / "parts", iterations=2, workers=1, progress=False)
    whole = train(tmp_path / "whole", "ppo/pendulum", "Task", units, iterations=2)
    assert parts.weights_sha256 == whole.weights_sha256

    wider = units | {"scale": 5e3}
    warm = train(tmp_path / "warm", "ppo/pendulum", "Task", wider, init_from=whole.run)
    before, after = (rlrepro.load_policy(one.run).spec.observation_space for one in (whole, warm))
    assert after == before
    assert before.own.low == pytest.approx([99_000], abs=20)


def test_a_warm_start_refuses_another_view_than_its_files(tmp_path):
    def run(name, **more):
        units = {"centre": 0, "scale": 1, "slack": 1}
        return train(tmp_path / name, "es/pendulum-quick", "Task", units, **more).run

    bounds, off = {"env.observation_bounds": [-2, 2]}, {"env.rescale": False}
    rescaled, raw = run("rescaled", **bounds), run("raw", **off)
    for file, asked, message in [
        (rescaled, off, "env.rescale = true, but here it is false"),
        (raw, {"env.rescale": True}, "env.rescale = false, but here it is true"),
        (rescaled, {"env.observation_bounds": [-3, 3]}, "env.observation_bounds"),
        (raw, bounds, "env.observation_bounds"),
    ]:
        with pytest.raises(InputError, match=f"init_from: .*{message}"):
            run("refused", init_from=file, **asked)
    assert not (tmp_path / "refused").exists()
    run("alike", init_from=rescaled, **bounds, **{"env.rescale": True})


def test_an_element_that_hardly_moved_is_not_magnified():
    own = box(np.array([-INF, -INF, 0, -INF]), np.array([INF, INF, 1e3, INF]))
    least, most = np.array([10, -1e-6, 0, 300]), np.array([30, 1e-6, 0, 300])
    low, high = rescaling.usual_bounds(own, least, most)
    assert (low.tolist(), high.tolist()) == ([10, -1, 0, 0], [30, 1, 1000, 600])


@pytest.mark.parametrize("kind", ["identity", "gaussian"])
def test_actions_reach_any_bounds_and_stay_within_them(kind):
    space = rescaling.actions(box(np.array([[5, 7], [2, -INF]]), np.array([[35, 7], [INF, INF]])))
    outputs = np.float32([[0, 0, 0, 0], [-9, -9, -9, -9], [9, 9, 9, 9]])
    assert choose(Head(kind=kind), space, outputs).tolist() == [
        [[20, 7], [3, 0]],
        [[5, 7], [2, -9]],
        [[35, 7], [12, 9]],
    ]


@pytest.mark.parametrize(("given", "problem"), [([3, 1], "that order"), ([[0, 0], 1], "list of 1")])
def test_bounds_that_do_not_fit_are_refused(given, problem):
    with pytest.raises(InputError, match=f"env.observation_bounds.*{problem}"):
        registry.describe(EnvConfig(id="questions:Task", observation_bounds=given))


@pytest.mark.parametrize(
    ("config", "setting"),
    [
        ({"id": "Pendulum-v1", "wrappers": "gymnasium.wrappers:NormalizeObservation"}, "norm_obs"),
        ({"id": "questions:Task", "wrappers": "gymnasium.wrappers:NormalizeReward"}, "norm_reward"),
        ({"id": "questions:normalised"}, "norm_obs"),
    ],
)
def test_a_wrapper_whose_statistics_would_be_lost_is_refused(config, setting):
    with pytest.raises(InputError, match=f"running statistics.*{setting}"):
        try_out(EnvConfig(**config))


@pytest.mark.parametrize("config", ["ppo/pendulum", "es/pendulum-quick"])
def test_an_endless_episode_is_cut_in_training_and_in_scoring(config, tmp_path):
    run = train(tmp_path / "run", config, "Task", {"length": 0}, episode_cap=15)
    assert run.score < 0
    result = rlrepro.evaluate(run.run, episodes=2, progress=False)
    assert (result.lengths, result.cut) == ([15, 15], 2)
    assert rlrepro.evaluate(run.run, episodes=1, max_steps=25, progress=False).lengths == [25]
