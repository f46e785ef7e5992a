"""A generation that is stopped goes on from where it was, and ends with the same bits."""

from contextlib import closing
from itertools import count

import numpy as np
import pytest
from evolution_helpers import MemoryJournal, build, untimed

from rlrepro.core.players.contract import Outcome
from rlrepro.neuroevolution.evaluators import pooled, recall
from rlrepro.neuroevolution.search import problem

SLIDER = {"env": "evolution_helpers:Slider", "hidden": [4], "population": 6, "test_episodes": 4}
OBSERVED = SLIDER | {"observation_share": 0.5, "action_noise": 0.1, "min_steps": 70}
VALIDATED = {"validation_candidates": 2, "validation_episodes": 3}
CASES = {
    "ga/cartpole-quick": OBSERVED | VALIDATED | {"parents": 2, "episodes_per_offspring": 2},
    "rs/cartpole-quick": SLIDER | VALIDATED,
    "ga-ns/maze": SLIDER | {"parents": 2, "archive_probability": 0.5},
    "es/pendulum-quick": OBSERVED,
    "nsra-es/maze-quick": OBSERVED | {"behaviour": "trajectory", "behaviour_episodes": 2},
}


@pytest.fixture(autouse=True)
def record_every_episode(monkeypatch):
    monkeypatch.setattr(recall, "RECORD_SECONDS", 0)


@pytest.fixture
def slot(monkeypatch):
    """Counts the episodes that are really played, and interrupts once `slot.left` are over."""

    class Slot:
        left, played = float("inf"), 0

    def make_evaluator(context, spec):
        evaluator = real(context, spec)
        arrivals = evaluator.arrivals

        def counted(jobs, broadcast):
            with closing(arrivals(jobs, broadcast)) as inner:
                for positions, outcomes in inner:
                    if Slot.left <= 0:
                        raise KeyboardInterrupt
                    Slot.left, Slot.played = Slot.left - len(outcomes), Slot.played + len(outcomes)
                    yield positions, outcomes

        evaluator.arrivals = counted
        return evaluator

    real = problem.make_evaluator
    monkeypatch.setattr(problem, "make_evaluator", make_evaluator)
    return Slot


def in_slots(slot, episodes, config, generations, lose_last_record=False, **options):
    """As a scheduler runs it: each slot starts from the last checkpoint and the journal."""
    rows, state, journal = [], None, MemoryJournal()
    for slots in count(1):
        assert slots < 200, "the run does not advance"
        slot.left = episodes
        with closing(build(config, journal=journal, **options)) as search:
            if state:
                search.restore(state)
            try:
                while len(rows) < generations:
                    rows.append((untimed(search.step()), search.cloud().behaviours.tolist()))
                    state = search.state()
                    journal.clear()
                return (rows, search.policy().theta.tobytes()), slots
            except KeyboardInterrupt:
                del journal[len(journal) - lose_last_record :]


@pytest.mark.parametrize("config", CASES)
def test_slots_of_a_few_episodes_give_the_same_bits_and_repeat_none(config, slot):
    whole, _ = in_slots(slot, float("inf"), config, 2, **CASES[config])
    needed, slot.played = slot.played, 0
    parts, slots = in_slots(slot, 3, config, 2, **CASES[config])
    assert parts == whole
    assert slots > 4
    assert slot.played == needed


def test_a_lost_record_is_played_again(slot):
    config = "es/pendulum-quick"
    whole, _ = in_slots(slot, float("inf"), config, 1, **CASES[config])
    needed, slot.played = slot.played, 0
    assert in_slots(slot, 5, config, 1, lose_last_record=True, **CASES[config])[0] == whole
    assert slot.played > needed


def test_an_interrupt_writes_what_was_not_yet_due(slot, monkeypatch):
    monkeypatch.setattr(recall, "RECORD_SECONDS", 1000)
    journal, slot.left = MemoryJournal(), 4
    with pytest.raises(KeyboardInterrupt):
        build("rs/cartpole-quick", journal=journal, **SLIDER | VALIDATED).step()
    assert len(journal) == 1
    slot.left = float("inf")
    build("rs/cartpole-quick", journal=journal, **SLIDER | VALIDATED).step()
    assert slot.played == 6 + 2 * 3 + 4


def test_the_records_of_other_weights_are_not_used(slot):
    """ES's test episodes have the same jobs whatever the centre is."""
    journal, config = MemoryJournal(), "es/pendulum-quick"
    build(config, journal=journal, **SLIDER).step()
    other = SLIDER | {"output_scale": 0.5}
    stale = untimed(build(config, journal=journal, **other).step())
    assert stale == untimed(build(config, **other).step())


def test_recalled_episodes_keep_their_time(slot, monkeypatch):
    seconds, journal = count(), MemoryJournal()
    monkeypatch.setattr(recall, "perf_counter", lambda: next(seconds))
    first = build("rs/cartpole-quick", journal=journal, **SLIDER).step()
    again = build("rs/cartpole-quick", journal=journal, **SLIDER).step()
    assert again["TimeElapsedTotal"] == pytest.approx(first["TimeElapsedTotal"], rel=0.2)


def test_offspring_leave_their_novelty_and_not_their_trajectories(script):
    trajectory = np.zeros((500, 128), np.uint8)
    script.rule = lambda *_: Outcome(0.0, 0.0, len(trajectory), trajectory)
    journal, settings = MemoryJournal(), {"agents": 1, "population": 50, "behaviour": "trajectory"}
    build("ns-es/maze-quick", journal=journal, test_episodes=10, **settings).step()
    # Whole trajectories are kept only for the archive: the centre's first, and its next.
    assert 2 * trajectory.nbytes < sum(map(len, journal)) < 3 * trajectory.nbytes


@pytest.mark.regression
def test_atari_threads_go_on_within_one_candidates_episodes(slot):
    small = {"env.max_episode_steps": 30, "population": 2, "parents": 1, "test_episodes": 6}
    small |= {"validation_candidates": 0, "workers": 2, "model": "Model"}
    whole, _ = in_slots(slot, float("inf"), "ga/frostbite-quick", 1, **small)
    parts, slots = in_slots(slot, 2, "ga/frostbite-quick", 1, **small)
    assert parts == whole
    assert slots >= 3


def test_a_process_sends_a_slow_chunks_outcomes_one_by_one(monkeypatch):
    monkeypatch.setattr(pooled, "ANSWER_SECONDS", pooled.ANSWER_SECONDS)  # restored afterwards
    settings = SLIDER | {"population": 40, "test_episodes": 0, "validation_candidates": 0}
    expected = untimed(build("rs/cartpole-quick", **settings).step())
    journal, settings["env"] = MemoryJournal(), "evolution_helpers:ImpatientSlider"
    with closing(build("rs/cartpole-quick", workers=2, journal=journal, **settings)) as search:
        assert untimed(search.step()) == expected
    assert len(journal) == 40


def test_no_more_workers_start_than_there_are_offspring():
    with closing(build("rs/cartpole-quick", workers=16, **SLIDER | {"population": 4})) as search:
        evaluator = search._problem.evaluator
    assert evaluator._pool.capacity == 4
