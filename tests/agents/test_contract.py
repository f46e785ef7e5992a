import pytest
from agent_contract import Row, check_contract
from agent_helpers import cue
from gymnasium import spaces

from rlrepro.gym_tf.spec import EnvConfig

LOPSIDED = spaces.Box(-1, 0.5, (2,))
NORMALISED = {"norm_obs": True, "norm_reward": True}
SHORT = {"steps_per_iteration": 100}
QUICK = {"optimiser": "adam", "epsilon": 1e-5, "learning_rate": 0.01, **SHORT}
ROWS = {
    "ppo-in-graph": Row(
        "ppo",
        "CartPole-v1",
        60_000,
        200,
        {"n_envs": 8, "n_steps": 32, "noptepochs": 10, "lr_schedule": "linear", **NORMALISED},
    ),
    "ppo-remembers": Row(
        "ppo",
        cue(spaces.MultiDiscrete([2, 3]), hidden=True),
        6_000,
        6,
        {
            "policy": "MlpLnLstmPolicy",
            "net_arch": ["lstm"],
            "n_lstm": 8,
            "n_envs": 4,
            "n_steps": 16,
            "nminibatches": 2,
            "learning_rate": 0.01,
            **NORMALISED,
            **SHORT,
        },
    ),
    "ppo-images": Row(
        "ppo",
        cue(LOPSIDED, shape=(20, 20, 1)),
        4_000,
        6,
        {
            "policy": "CnnPolicy",
            "cnn_extractor": "nips",
            "n_envs": 4,
            "n_steps": 16,
            "learning_rate": 1e-3,
            **SHORT,
        },
    ),
    "a2c-in-graph": Row("a2c", "CartPole-v1", 300_000, 200, {"n_envs": 8}),
    "a2c-whole-episodes": Row(
        "a2c",
        cue(spaces.Discrete(2), hidden=True),
        4_000,
        6,
        {"n_steps": "episode", "frame_stack": 7, "net_arch": [8], "separate_optimisers": True}
        | QUICK,
    ),
    "a2c-atari": Row(
        "a2c",
        EnvConfig(id="breakout", preprocessing="area"),
        1_000,
        None,
        {
            "policy": "CnnPolicy",
            "cnn_extractor": "nips",
            "n_envs": 2,
            "life_loss_is_terminal": True,
            "clip_rewards_to_sign": True,
            **SHORT,
        },
    ),
    "a3c-in-graph": Row(
        "a3c", "CartPole-v1", 300_000, 200, {"n_workers": 4, "n_steps": 20, "learning_rate": 1e-3}
    ),
    "a3c-remembers": Row(
        "a3c",
        cue(LOPSIDED, hidden=True),
        10_000,
        6,
        {
            "policy": "MlpLstmPolicy",
            "net_arch": [{"pi": ["lstm"], "vf": []}],
            "n_lstm": 8,
            "variance": "softplus",
            "n_workers": 3,
            "shared_optimiser": False,
            **QUICK,
        },
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_it_learns_reruns_and_resumes(name, tmp_path):
    check_contract(ROWS[name], tmp_path)
