import numpy as np
import pytest
from agent_helpers import agent

from rlrepro.agents.loop.state import from_arrays, to_arrays

# For each agent, some names in a checkpoint of release 0.1.0, and where they lie now.
OLD_NAMES = {
    "ppo": {"actor.situation.books.score": "collector.stats.score"},
    "a2c": {"theta": "learner.theta", "slots.0.mean_square": "learner.slots.0.mean_square"},
    "a3c": {
        "shared.theta": "learner.shared.theta",
        "workers.local.theta": "learner.local.theta",
        "workers.actor.situation.env.0": "collector.env.0",
    },
    "dqn": {
        "experience.situation.inputs": "collector.rollout.inputs",
        "experience.buffer.added": "collector.buffer.added",
    },
}


@pytest.mark.parametrize("algorithm", OLD_NAMES)
def test_arrays_are_found_under_their_old_names(algorithm):
    with agent(algorithm, "CartPole-v1", steps=10_000) as ours:
        blank = ours.train_state
    saved = to_arrays(blank)
    for old, new in OLD_NAMES[algorithm].items():
        saved[old] = np.full_like(saved.pop(new), 7)
    restored = to_arrays(from_arrays(saved, like=blank))
    assert all((restored[new] == 7).all() for new in OLD_NAMES[algorithm].values())
