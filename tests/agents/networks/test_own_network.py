import numpy as np
import pytest
from agent_contract import Row, check_contract
from agent_helpers import agent, cue
from gymnasium import spaces

OWN = {"network": "odd_networks:plain", "steps_per_iteration": 16}
REPLAY = {"layers": [4], "batch_size": 4, "learning_starts": 0}
ROWS = {
    "ppo": Row("ppo", cue(spaces.Discrete(2)), 100, None, OWN | {"n_steps": 8}),
    "ddpg": Row(
        "ddpg",
        cue(spaces.Box(-1, 1, (2,))),
        100,
        None,
        OWN | REPLAY | {"nb_rollout_steps": 8, "nb_train_steps": 2},
    ),
}
SLOWER = {
    "a3c": Row("a3c", "CartPole-v1", 100, None, OWN | {"n_workers": 2}),
    "dqn": Row("dqn", "CartPole-v1", 100, None, OWN | REPLAY),
}


@pytest.mark.parametrize(
    "name", [*ROWS, *(pytest.param(name, marks=pytest.mark.regression) for name in SLOWER)]
)
def test_it_reruns_and_resumes(name, tmp_path):
    check_contract((ROWS | SLOWER)[name], tmp_path)


def test_the_users_weights_are_trained_and_only_our_heads_follow_them():
    with agent("a2c", cue(spaces.Discrete(2)), **OWN) as a2c:
        before = a2c.policy()
        a2c.step()
        after = a2c.policy()
    architecture = after.spec.architecture
    assert [layer.name for layer in architecture.layers] == ["network", "pi"]
    kernels = [architecture.unflatten(each.theta)["network/0/kernel"] for each in (before, after)]
    assert kernels[0].all()
    assert not np.array_equal(*kernels)
