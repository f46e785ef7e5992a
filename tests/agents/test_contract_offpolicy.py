import pytest
from agent_contract import Row, check_contract
from agent_helpers import cue
from gymnasium import spaces

from rlrepro.gym_tf.spec import EnvConfig

SHORT = {"steps_per_iteration": 100, "layers": [16], "batch_size": 16}
# The replays are small enough to wrap around.
ROWS = {
    "ddpg-in-graph": Row(
        "ddpg",
        "Pendulum-v1",
        40_000,
        -400,
        {
            "steps_per_iteration": 1100,
            "buffer_size": 10_000,
            "batch_size": 64,
            "nb_train_steps": 100,
            "actions_join_at": "input",
            "observation_range": None,
            "actor_lr": 1e-3,
            "tau": 0.01,
        },
    ),
    "ddpg-lopsided-bounds": Row(
        "ddpg",
        cue(spaces.Box(-1, 0.5, (2,))),
        3_000,
        6,
        {
            **SHORT,
            "buffer_size": 150,
            "nb_rollout_steps": 10,
            "nb_train_steps": 10,
            "actor_lr": 3e-3,
            "critic_lr": 0.01,
            "gamma": 0.5,
            "policy_delay": 2,
            "actions_join_at": "input",
            "random_warm_up": True,
            "learning_starts": 120,
        },
    ),
    "dqn-in-graph": Row(
        "dqn",
        "CartPole-v1",
        60_000,
        150,
        {
            "dueling": True,
            "prioritized_replay": True,
            "buffer_size": 3000,
            "train_freq": 4,
            "learning_rate": 1e-3,
            "target_network_update_freq": 250,
        },
    ),
    "dqn-atari": Row(
        "dqn",
        EnvConfig(id="breakout", preprocessing="area", max_episode_steps=45),
        1_000,
        None,
        {
            "policy": "CnnPolicy",
            "cnn_extractor": "nips",
            "layers": [],
            "prioritized_replay": True,
            "first_priority": "error",
            "buffer_size": 50,
            "batch_size": 4,
            "learning_starts": 20,
            "train_freq": 8,
            "target_network_update_freq": 20,
            "life_loss_is_terminal": True,
            "clip_rewards_to_sign": True,
            "steps_per_iteration": 32,
        },
    ),
    "reinforce-in-graph": Row("reinforce", "CartPole-v1", 150_000, 200, {"learning_rate": 2e-3}),
    "reinforce-step-by-step": Row(
        "reinforce",
        cue(spaces.Discrete(2)),
        4_000,
        6,
        {
            "baseline": False,
            "update_per": "step",
            "net_arch": [8],
            "gamma": 0.1,
            "learning_rate": 3e-3,
            "steps_per_iteration": 70,
        },
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_it_learns_reruns_and_resumes(name, tmp_path):
    check_contract(ROWS[name], tmp_path)
