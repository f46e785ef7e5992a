"""ES and its novelty-seeking kin, on scripted returns."""

import tracemalloc

import numpy as np
import pytest
from evolution_helpers import build, by_first_weight, golden, outcomes

from rlrepro.errors import RunError
from rlrepro.neuroevolution.genomes.noise import noise_table
from rlrepro.neuroevolution.search.gradient import centered_ranks, mirrored_gradient
from rlrepro.neuroevolution.search.observations import ObservationStatistics

PIECES = golden("es_small_pieces.json")
BARE = {"population": 4, "test_episodes": 0}


def test_centered_ranks_are_upstreams_without_ties():
    recorded = PIECES["centered_ranks"]
    np.testing.assert_allclose(
        centered_ranks(np.array(recorded["input"])), recorded["output"], 1e-5
    )


def test_ties_share_their_mean_rank():
    assert centered_ranks(np.array([7.0, 1.0, 7.0, 1e9, 7.0])).tolist() == [0, -0.5, 0, 0.5, 0]


@pytest.mark.parametrize("kind", ["adam", "sgd", "damped_sgd"])
def test_a_population_with_no_signal_does_not_move(script, kind):
    strategy = build("es/cartpole-quick", weight_decay=0, optimizer={"kind": kind}, **BARE)
    before = strategy.policy().theta
    assert strategy.step()["GradNorm"] == 0
    assert strategy.policy().theta.tolist() == before.tolist()


def test_the_tiled_gradient_is_the_plain_sum():
    rng, size = np.random.default_rng(0), 10_000
    indices, weights = rng.integers(10**8, size=70).tolist(), rng.normal(size=(70, 2))
    noise = np.array([noise_table()[index : index + size] for index in indices], np.float64)
    expected = (weights[:, 0] - weights[:, 1]) @ noise / 140
    np.testing.assert_allclose(mirrored_gradient(indices, weights, size), expected, atol=1e-6)


def test_observation_statistics_are_upstreams():
    recorded, statistics = PIECES["running_stat"], ObservationStatistics.fresh((3,))

    def check(statistics, mean, std):
        np.testing.assert_allclose(statistics.normaliser().mean, mean, rtol=1e-5)
        np.testing.assert_allclose(statistics.normaliser().std, std, rtol=1e-4)

    check(statistics, recorded["initial_mean"], recorded["initial_std"])
    for step in recorded["steps"]:
        rows = np.array(step["obs"])
        statistics = statistics.plus(np.array([rows, rows**2]).sum(axis=1), len(rows))
        check(statistics, step["mean"], step["std"])
    start = recorded["from_init"]
    moments = (np.array(start[f"init_{name}"]) for name in ("mean", "std", "count"))
    check(ObservationStatistics.from_moments(*moments), start["mean"], start["std"])


def test_single_episodes_and_not_pairs_are_held_against_the_cutoff(script):
    strategy = build(
        "es/cartpole-quick", cutoff=10, cutoff_growth={"share": 0.5, "ratio": 2}, **BARE
    )
    script.replies.extend(outcomes(0, [length] * 4) for length in (6, 10, 1))
    assert [strategy.step()["TimestepLimitPerEpisode"] for _ in range(3)] == [10, 10, 20]


def test_min_steps_adds_whole_pairs(script):
    strategy = build("es/cartpole-quick", min_steps=5, **BARE)
    assert strategy.step()["EpisodesThisIter"] == 6


def test_a_nan_return_never_reaches_the_weights(script):
    strategy = build("es/cartpole-quick", **BARE)
    before = strategy.policy().theta
    script.replies.append(outcomes([1, np.nan, 2, 3]))
    with pytest.raises(RunError, match="has the return nan, so the weights were left as they were"):
        strategy.step()
    assert strategy.policy().theta.tolist() == before.tolist()


def test_an_update_that_overflows_is_not_taken(script):
    script.rule = by_first_weight
    strategy = build("es/cartpole-quick", learning_rate=1e30, **BARE)
    with pytest.raises(RunError, match=r"would overflow.*lower optimizer.learning_rate"):
        strategy.step()
    assert np.abs(strategy.policy().theta).max() < 10


def test_an_update_of_5000_episodes_on_a_million_weights_needs_under_200_mb(script):
    strategy = build("es/frostbite", test_episodes=0)
    script.replies.append(outcomes(np.random.default_rng(0).random(5000)))
    tracemalloc.start()
    try:
        metrics = strategy.step()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (metrics["PopulationEpCount"], len(strategy.policy().theta)) == (5000, 1_008_450)
    assert metrics["GradNorm"] > 0
    assert peak < 200e6


def seeker(config="ns-es/maze-quick", **changes):
    return build(config, **BARE | changes)


def test_only_the_agent_just_trained_moves_enters_the_archive_and_is_the_policy(script):
    """Upstream saves the last agent instead."""
    script.rule = by_first_weight
    search = seeker(selection="in_turn")
    for turn in range(4):
        before = [agent["theta"] for agent in search.state()["agents"]]
        metrics, state = search.step(), search.state()
        after = [agent["theta"] for agent in state["agents"]]
        moved = [n for n in range(3) if not np.array_equal(before[n], after[n])]
        assert moved == [metrics["ParentId"]] == [turn % 3]
        assert search.policy().theta.tolist() == after[turn % 3].tolist()
        assert len(state["archive"]["points"]) == 3 + turn + 1
        assert state["archive"]["points"][-1] == after[turn % 3][0]


def chosen_agents(script, behaviours, draws):
    """Each agent always ends at its own place, and the archive holds only the place 0."""
    search = seeker(neighbours=1)
    search.step()
    state, chosen = search.state(), []
    for generation in range(1, draws + 1):
        search.restore(state | {"totals": state["totals"] | {"generations": generation}})
        script.replies.extend(outcomes(0, behaviours=place) for place in behaviours)
        chosen.append(search.step()["ParentId"])
    return np.bincount(chosen, minlength=3) / draws


def test_an_agent_is_drawn_in_proportion_to_its_novelty(script):
    assert chosen_agents(script, [0, 1, 3], 200) == pytest.approx([0, 0.25, 0.75], abs=0.08)


def test_where_nobody_is_novel_the_draw_is_uniform(script):
    assert chosen_agents(script, [0, 0, 0], 200) == pytest.approx([1 / 3] * 3, abs=0.1)


def test_each_agent_plays_under_its_own_observation_statistics(script):
    sums = np.full((2, 11), 4.0)
    script.rule = lambda job, _: outcomes(0)[0]._replace(
        observation_sums=sums if job.episode.observe else None
    )
    search = seeker(observation_share=1)
    search.step()
    first_look, trained = script.calls[:3], len(script.calls)
    search.step()

    def means(calls):
        return [round(float(broadcast.spec.normaliser.mean[0])) for _, broadcast in calls]

    assert means(first_look) == [0, 0, 0]
    assert means(script.calls[trained : trained + 3]) == [4, 0, 0]


def test_nsra_es_turns_to_novelty_while_it_stalls_and_back_when_it_gains(script):
    search = seeker("nsra-es/maze-quick", patience=2, weight_step=0.4)
    weights = []
    for score in [5, 5, 4, 3, 5, 1, 1, 6, 7, 8, 9]:
        script.rule = lambda *_, score=score: outcomes(score)[0]
        weights.append(search.step()["RewardWeight"])
    assert weights == pytest.approx([1, 1, 1, 0.6, 0.6, 0.2, 0.2, 0, 0.4, 0.8, 1])
