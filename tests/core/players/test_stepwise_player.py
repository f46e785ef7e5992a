"""The plain player on an episode that never ends."""

import tracemalloc
from threading import Timer

import gymnasium
import numpy as np
import pytest
from toys import cartpole_policy

from rlrepro.core.players import endless
from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.errors import RunError

POLICY = cartpole_policy()


class Endless(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        return np.zeros(4, np.float32), {}

    def step(self, action):
        return np.zeros(4, np.float32), np.random.random(), False, False, {}


def player(recording=Recording()):
    return StepwisePlayer(POLICY.spec, recording, Endless())


def test_it_gives_one_note_with_the_remedy_and_can_be_cancelled(caplog, monkeypatch):
    monkeypatch.setattr(endless, "PATIENCE_SECONDS", 0)
    playing = player()
    playing.play(POLICY.theta, [Episode(0, cutoff=5)])
    StepwisePlayer(POLICY.spec).play(POLICY.theta, [Episode(0)])
    assert not caplog.text
    Timer(0.3, playing.cancel).start()
    with pytest.raises(RunError, match="cancelled"):
        playing.play(POLICY.theta, [Episode(0)])
    assert caplog.text.count("--set max_episode_steps=N") == 1


def test_memory_does_not_grow_with_the_episode():
    def peak(steps):
        tracemalloc.start()
        player().play(POLICY.theta, [Episode(0, steps)])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(3000) < peak(100) + 10_000  # a list of the rewards would take 96,000 bytes


@pytest.mark.parametrize("recording", [Recording(trace=True), Recording("trajectory")])
def test_a_recorded_episode_is_ended_unless_its_length_was_asked_for(recording, monkeypatch):
    monkeypatch.setattr(endless, "MOST_RECORDED_STEPS", 20)
    with pytest.raises(RunError, match="too long to record after 20 steps; give a limit"):
        player(recording).play(POLICY.theta, [Episode(0)])
    assert player(recording).play(POLICY.theta, [Episode(0, 30)])[0].length == 30
