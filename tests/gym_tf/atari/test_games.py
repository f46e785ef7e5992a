import numpy as np
import pytest

from rlrepro.errors import InputError
from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.env import NativeAtari
from rlrepro.gym_tf.spec import EnvConfig


@pytest.mark.parametrize("game", games.GAMES)
def test_every_game_loads_and_outlasts_its_longest_start(native, game):
    env = NativeAtari(EnvConfig(id=game), 1)
    env.reset([0], np.array([29]))
    assert not env.step([0], [0]).terminated[0]
    assert 0 < env.observation([0]).numpy().max() <= 1


def test_a_misspelt_game_gets_the_nearest():
    with pytest.raises(InputError, match="did you mean 'frostbite'"):
        games.rom_path("frostbyte")


@pytest.mark.parametrize(
    ("game", "preprocessing", "frames"),
    [
        ("frostbite", "antialiased", 400_000),
        ("space_invaders", "bilinear", 400_000),
        ("space_invaders", "antialiased", 300_000),
    ],
)
def test_the_step_limit_is_upstreams(game, preprocessing, frames):
    assert 4 * games.step_limit(EnvConfig(id=game, preprocessing=preprocessing)) == frames
