"""Frostbite's gains on two other games. Zaxxon scrolls, so little of its screen stands still."""

from benchmarks.atari_work import BARE_EMULATOR, TORCH_LOOP, Family, total
from benchmarks.harness import Comparison
from rlrepro.core.players.atari_sharing import STRETCH_CACHE

CUTOFF = 1000


def measure() -> list[Comparison]:
    return [row for game in ("seaquest", "zaxxon") for row in _rows(game)]


def _rows(game: str) -> list[Comparison]:
    large, small = (Family(game, model, cutoff=CUTOFF) for model in ("LargeModel", "Model"))
    work, jobs = f"{game.title()} offspring", large.offspring(8)
    ours, bare, resets = small.beside_bare_emulator(small.offspring(12))
    with_resets = bare.steps / (bare.seconds + resets)
    trials = small.trials(small.offspring(1)[0].candidate, 30)
    STRETCH_CACHE.clear()
    with small.running():
        shared = small.play(trials)[0]
        apart = total([small.play([job])[0] for job in trials[:8]])
    return [
        Comparison(f"{work}, LargeModel", large.rate(jobs), TORCH_LOOP, large.torch_loop(jobs[:4])),
        Comparison(f"{work}, Model", ours.rate, BARE_EMULATOR, with_resets),
        Comparison(f"{game.title()}, 30 validation episodes", shared.rate, "unshared", apart.rate),
    ]
