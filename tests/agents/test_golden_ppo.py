from functools import partial

import numpy as np
import pytest
from agent_helpers import (
    Recording,
    agent,
    assert_close,
    env_shaped,
    stable_baselines_name,
    time_major,
)
from gymnasium import spaces

from rlrepro.agents.parts.optimisers import gradient_of
from rlrepro.agents.ppo import Coefficients, Samples
from rlrepro.system.runtime import tf

TOWERS = {"net_arch": [{"pi": [16, 12], "vf": [16, 12]}]}
CELL = {"net_arch": [16, 12, "lstm"], "n_lstm": 8}
BOX = spaces.Box(-1, 1, (2,))
FILES = {
    "mlp_discrete": (spaces.Discrete(3), TOWERS),
    "mlp_continuous": (BOX, TOWERS),
    "mlp_multidiscrete": (
        spaces.MultiDiscrete([3, 4]),
        {"net_arch": [16, {"pi": [12], "vf": [8]}]},
    ),
    "lstm": (BOX, {"policy": "MlpLstmPolicy", **CELL}),
    "lnlstm": (spaces.Discrete(3), {"policy": "MlpLnLstmPolicy", **CELL}),
    "cnn": (spaces.Discrete(3), {"policy": "CnnPolicy"}),
}


@pytest.mark.parametrize("name", FILES)
def test_three_updates_match_stable_baselines(name):
    golden, (actions, settings) = Recording(f"sb_ppo2_{name}"), FILES[name]
    recurrent, envs = "lstm" in name, golden["hp/n_envs"]
    rename = partial(stable_baselines_name, recurrent=recurrent)
    inputs = golden["batch/obs"] / np.float32(255 if name == "cnn" else 1)
    first = golden["batch/masks"].astype(bool) if recurrent else np.zeros(len(inputs), bool)
    rest = (golden[f"batch/{key}"] for key in ("actions", "old_neglogp", "old_values", "returns"))
    batch = Samples(*(time_major(rows, envs) for rows in (inputs, first, *rest)))
    memory = {"shared_lstm2": golden["batch/state"]} if recurrent else {}
    now = Coefficients(golden["hp/lr"], golden["hp/cliprange"], golden["hp/cliprange_vf"])

    with agent("ppo", env_shaped(inputs.shape[1:], actions), n_envs=4, **settings) as ppo:
        network = ppo.network
        layout = rename, network.actor, network.critic

        @ppo.compiler
        def update(learner, batch, memory):
            weights = network.variables(learner.theta)
            prediction = network.predict(weights, batch.inputs, batch.first, memory)
            each = network.neglogp_and_entropy(weights, prediction.outputs, batch.actions)
            loss, _ = ppo.loss(learner.theta, batch, memory, now)
            seen = prediction, each, gradient_of(loss, learner.theta)
            learner, tally = ppo.update(learner, batch, memory, now)
            return learner, (*tf.unstack(tally[2:]), loss), seen

        theta = golden.theta("init", *layout)
        learner = ppo.optimiser.learner(theta)
        for step in (1, 2, 3):
            learner, losses, (prediction, each, gradient) = update(learner, batch, memory)
            keys = "policy", "value", "entropy", "approxkl", "clipfrac", "grad_norm", "total"
            assert_close(losses, [golden[f"loss/{key}"][step - 1] for key in keys])
            if step != 2:
                golden.check_weights(f"step{step}", learner.theta, *layout)
            if step == 1:
                golden.check_gradient("grad1", gradient, *layout)
                outputs = zip(
                    ("pi", "value", "neglogp", "entropy"), (*prediction[:2], *each), strict=True
                )
                for key, ours in outputs:
                    assert_close(ours, time_major(golden[f"out/{key}"], envs).reshape(ours.shape))
                if recurrent:
                    assert_close(prediction.memory["shared_lstm2"], golden["out/final_state"])
