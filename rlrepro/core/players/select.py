"""The fastest player for a blueprint. `evaluate` and `viz` both ask here, so they agree."""

from rlrepro.core.blueprint import Blueprint
from rlrepro.core.players.atari import AtariPlayer
from rlrepro.core.players.compiled import CompiledPlayer
from rlrepro.core.players.contract import Player, Recording
from rlrepro.core.players.stepwise import StepwisePlayer


def make_player(blueprint: Blueprint, recording: Recording = Recording()) -> Player:
    if AtariPlayer.supports(blueprint):
        return AtariPlayer(blueprint, recording)
    if CompiledPlayer.supports(blueprint):
        return CompiledPlayer(blueprint, recording)
    return StepwisePlayer(blueprint, recording)
