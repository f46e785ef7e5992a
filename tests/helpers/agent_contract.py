"""What every agent promises: it learns, it reruns bit for bit, and it resumes exactly."""

from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import optree
from agent_helpers import agent

from rlrepro.core.files.storage import read_tree, write_tree
from rlrepro.core.policy import save_policy
from rlrepro.runs.loading import load_policy

STRETCH = 2  # iterations before the checkpoint, and again after it


@dataclass(frozen=True)
class Row:
    """Within `steps`, the score must rise from below `goal` to it. None skips the learning."""

    algorithm: str
    env: object
    steps: int
    goal: float | None
    settings: dict = field(default_factory=dict)

    def agent(self):
        return agent(self.algorithm, self.env, seed=3, steps=self.steps, **self.settings)


def check_contract(row, folder):
    checkpoint = folder / "checkpoint.h5"
    with row.agent() as unbroken:
        before = _steps(unbroken)
        write_tree(checkpoint, "checkpoint", unbroken.state())
        early = unbroken.policy()
        early_theta = early.get_trainable_flat()
        after, state = _steps(unbroken), deepcopy(unbroken.state())
        assert sum(metrics["updates"] for metrics in before), "checkpoint after some learning"
        assert not np.array_equal(early_theta, unbroken.policy().theta), "it stood still"
        assert np.array_equal(early_theta, early.theta), "training changed a policy handed out"
        if row.goal is not None:
            _check_learning(unbroken, row, before[0]["score"], folder)

    with row.agent() as another:
        own_start = another.state()
        another.restore(read_tree(checkpoint, "checkpoint"))
        assert _steps(another) == after, "the resumed metrics differ"
        _assert_same(another.state(), state)
        another.restore(own_start)
        assert _steps(another) == before, "the rerun's metrics differ"
        assert np.array_equal(another.policy().theta, early_theta)


def _steps(learner):
    return [learner.step() for _ in range(STRETCH)]


def _check_learning(learner, row, score, folder):
    assert score is None or score < row.goal, "the goal needs no learning"
    while score is None or score < row.goal:
        assert learner.steps < row.steps, f"the score is still {score}"
        score = learner.step()["score"]
    save_policy(learner.policy(), folder / "policy.h5")
    policy = load_policy(folder / "policy.h5")
    played = np.mean([policy.rollout(seed=seed)[0].sum() for seed in range(4)])
    assert played >= row.goal - 0.25 * abs(row.goal), "the snapshot plays worse than the learner"


def _assert_same(ours, expected):
    optree.tree_map_with_path(
        lambda path, a, b: np.testing.assert_array_equal(a, b, err_msg=str(path)), ours, expected
    )
