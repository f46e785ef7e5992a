"""The code for --device gpu. Where there is none, TensorFlow places its ops on the CPU."""

from contextlib import closing

import numpy as np
import pytest
from agent_helpers import cue
from gymnasium import spaces

from rlrepro.core.algorithm import Context
from rlrepro.runs.algorithms import algorithm_class
from rlrepro.system.runtime import tf

pytestmark = pytest.mark.slow

BOX, TWO = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
REPLAY = {"layers": [4], "batch_size": 4, "learning_starts": 0}
RECURRENT = {"policy": "MlpLstmPolicy", "net_arch": ["lstm"], "n_lstm": 2}
CASES = {
    "ppo": (BOX, RECURRENT | {"n_steps": 4, "nminibatches": 1}),
    "dqn": (TWO, REPLAY | {"prioritized_replay": True, "target_network_update_freq": 6}),
    "a2c": (BOX, {"net_arch": []}),
    "a3c": (TWO, {"net_arch": [], "n_workers": 2}),
    "ddpg": (BOX, REPLAY | {"nb_rollout_steps": 4, "nb_train_steps": 2}),
    "reinforce": (TWO, {"net_arch": []}),
}
SLOWER = ("a2c", "a3c", "ddpg", "reinforce")


@pytest.fixture
def switches():
    """TensorFlow's own, which are put back afterwards."""
    tf.config.experimental.enable_tensor_float_32_execution(True)
    from tensorflow.python.framework import config  # once TensorFlow has loaded in our way

    yield config
    config.disable_op_determinism()


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.regression] * (n in SLOWER)) for n in CASES]
)
def test_it_learns_as_on_the_cpu_and_keeps_its_weights_as_tensors(name, switches):
    kind, (actions, settings), thetas = algorithm_class(name), CASES[name], {}
    settings = kind.settings_type(steps_per_iteration=8, **settings)
    for device in ("cpu", "gpu"):
        with closing(kind(settings, Context(cue(actions), 0, 1000, device=device))) as ours:
            ours.step()
            ours.restore(ours.state())
            assert ours.step()["updates"]
            thetas[device], learner = ours.policy().theta, ours.train_state.learner
    np.testing.assert_allclose(thetas["gpu"], thetas["cpu"], atol=1e-5)
    assert name == "a3c" or tf.is_tensor(tf.nest.flatten(learner)[0])
    assert switches.is_op_determinism_enabled()
    assert not switches.tensor_float_32_execution_enabled()
