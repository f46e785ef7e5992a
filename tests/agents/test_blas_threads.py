from agent_helpers import agent, cue
from gymnasium import spaces
from threadpoolctl import ThreadpoolController


def test_environments_step_with_one_blas_thread_as_they_do_in_workers():
    blas, seen = ThreadpoolController().select(internal_api="openblas"), []
    with agent("ppo", cue(spaces.Discrete(2)), steps_per_iteration=1) as ppo, blas.limit(limits=2):
        ppo.env.on_steps = lambda _: seen.append(min(one["num_threads"] for one in blas.info()))
        ppo.step()
    assert set(seen) == {1}
