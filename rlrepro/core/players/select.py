"""The fastest player for a spec. Evaluators, `evaluate` and `viz` all ask here, so they agree."""

from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.players.atari import AtariPlayer
from rlrepro.core.players.compiled import CompiledPlayer
from rlrepro.core.players.contract import Player, Recording
from rlrepro.core.players.physics import PhysicsPlayer
from rlrepro.core.players.stepwise import StepwisePlayer

_FASTEST_FIRST: tuple[type[Player], ...] = (
    AtariPlayer,
    CompiledPlayer,
    PhysicsPlayer,
    StepwisePlayer,
)


def player_type(spec: PolicySpec) -> type[Player]:
    return next(player for player in _FASTEST_FIRST if player.supports(spec))


def make_player(spec: PolicySpec, recording: Recording = Recording()) -> Player:
    return player_type(spec)(spec, recording)
