"""Frostbite's offspring episodes, beside a PyTorch loop and the bare emulator."""

import os

from benchmarks.atari_work import BARE_EMULATOR, TORCH_LOOP, Family
from benchmarks.harness import Comparison


def measure() -> list[Comparison]:
    return [*_large_model(), *_small_model(), _virtual_batch_norm()]


def _large_model() -> list[Comparison]:
    family, work = Family("frostbite", "LargeModel"), "Frostbite offspring, LargeModel"
    jobs = family.offspring(24)
    ours = family.rate(jobs)
    rows = [Comparison(work, ours, TORCH_LOOP, family.torch_loop(jobs[:8]), 2, note=family.note)]
    if len(os.sched_getaffinity(0)) > 1:
        two = family.rate(jobs, workers=2)
        rows.append(Comparison(f"{work}, two workers", two, "one worker", ours, 1.6))
    return rows


def _small_model() -> list[Comparison]:
    family, work = Family("frostbite", "Model"), "Frostbite offspring, Model"
    jobs = family.offspring(48)
    ours, bare, resets = family.beside_bare_emulator(jobs)
    with_resets = bare.steps / (bare.seconds + resets)
    return [
        Comparison(
            work, ours.rate, TORCH_LOOP, family.torch_loop(jobs[:16]), 1.6, note=family.note
        ),
        Comparison(
            work, ours.rate, BARE_EMULATOR, with_resets, 0.8, note="both reset each episode"
        ),
        Comparison(work, ours.rate, f"{BARE_EMULATOR}, resets not timed", bare.rate, 0.8),
    ]


def _virtual_batch_norm() -> Comparison:
    family = Family("frostbite", "ModelVirtualBN", power=0.02)
    jobs = family.offspring(20)
    return Comparison(
        "ES episodes on Frostbite, virtual batch norm",
        family.rate(jobs),
        TORCH_LOOP,
        family.torch_loop(jobs[:10]),
        1.6,
        note="both pass 128 reference observations before each episode",
    )
