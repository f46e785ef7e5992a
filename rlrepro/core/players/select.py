"""The fastest player for a spec. `evaluate` and `viz` both ask here, so they agree."""

from rlrepro.core.players.atari import AtariPlayer
from rlrepro.core.players.compiled import CompiledPlayer
from rlrepro.core.players.contract import Player, Recording
from rlrepro.core.players.stepwise import StepwisePlayer
from rlrepro.core.policy_spec import PolicySpec


def make_player(spec: PolicySpec, recording: Recording = Recording()) -> Player:
    if AtariPlayer.supports(spec):
        return AtariPlayer(spec, recording)
    if CompiledPlayer.supports(spec):
        return CompiledPlayer(spec, recording)
    return StepwisePlayer(spec, recording)
