import threading

import numpy as np
import pytest
from agent_helpers import Counter, agent, cue, named
from gymnasium import spaces

from rlrepro.errors import RunError

SMALL = {"net_arch": [], "n_workers": 3, "optimiser": "adam", "epsilon": 1e-5}


def test_a_gradient_is_as_many_updates_stale_as_there_are_other_workers():
    with agent("a3c", cue(spaces.Discrete(2)), steps_per_iteration=1, **SMALL) as a3c:
        differentiate, used, shared = (
            a3c._local_gradient,
            [],
            [a3c.train_state.learner.shared.theta],
        )
        a3c._local_gradient = lambda theta, x: used.append(theta) or differentiate(theta, x)
        for _ in range(9):
            a3c.step()
            shared.append(a3c.train_state.learner.shared.theta)
    assert len(np.unique(shared, axis=0)) == 10
    np.testing.assert_array_equal(used, [shared[max(turn - 2, 0)] for turn in range(9)])


def test_free_running_threads_each_play_their_own_worker_and_learn():
    settings = {"worker_schedule": "free_running", "shared_optimiser": False, **SMALL}
    env = cue(spaces.Discrete(2))
    with agent("a3c", env, steps_per_iteration=1500, learning_rate=0.03, **settings) as a3c:
        work, threads = a3c._turns._work, set()
        a3c._turns._work = lambda *given: threads.add(threading.get_ident()) or work(*given)
        metrics = a3c.step()
        assert not a3c.settings.repeatable
        assert a3c.train_state.learner.local.slots[0].updates.tolist() == [100, 100, 100]
    assert len(threads) == 3
    assert np.mean(metrics["episode_returns"][-30:]) > 6


def test_free_running_threads_stop_at_the_budget_in_a_compiled_environment():
    settings = {"worker_schedule": "free_running", "local_copies": False, **SMALL}
    with agent("a3c", "CartPole-v1", steps=500, **settings) as a3c:
        metrics = a3c.step()
        assert 500 <= a3c.steps < 500 + 3 * 5
        assert (
            metrics["updates"] == a3c.train_state.learner.shared.slots[0].updates
        )  # none was lost


def test_a_failure_in_one_thread_ends_them_all_with_its_own_error():
    env = named(lambda: Counter(mishap={2: ([0], np.inf)}.get))
    before = threading.active_count()
    with (
        agent("a3c", env, worker_schedule="free_running", **SMALL) as a3c,
        pytest.raises(RunError, match=r"step 2 .*the reward is inf"),
    ):
        a3c.step()
    assert threading.active_count() == before
