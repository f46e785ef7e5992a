"""`rlrepro.viz`: episodes at real speed, to a file or a window."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from math import ceil
from typing import Any

from threadpoolctl import threadpool_limits

from rlrepro.destination import Destination
from rlrepro.errors import InputError
from rlrepro.gym_tf.ids import EnvName
from rlrepro.results.video import screens
from rlrepro.results.video.clips import Clip, Snapshot, gather_clips
from rlrepro.results.video.film import Film
from rlrepro.results.video.scenes import Scene
from rlrepro.runs.evaluation import actions_of
from rlrepro.schema import whole
from rlrepro.streams import watched
from rlrepro.system.runtime import eager
from rlrepro.system.user_code import Trust, trusting

LARGE_SIDE, SMALL_SIDE = 640, 420


@dataclass(frozen=True)
class FilmedEpisode:
    label: str
    seed: int
    score: float
    length: int
    cut: bool  # a step limit ended it before the environment did
    actions: str  # "sampled" or "deterministic"
    stand_ins: list[str]  # what an old file lacked, and what was used instead


def viz(
    snapshots: Snapshot | Sequence[Snapshot],
    out: str | os.PathLike[str] | None = None,
    *,
    window: bool = False,
    seed: int | None = None,
    sample: bool | None = None,
    max_steps: int | None = None,
    env: EnvName | None = None,
    model: str | None = None,
    generation: int | Sequence[int] | None = None,
    offspring: int | str | None = None,
    history: int | None = None,
    network: bool = False,
    trust: Trust = (),
) -> list[FilmedEpisode]:
    """As `rlrepro viz`. A snapshot may also be a Policy, and `env` a class or function."""
    if window == (out is not None):
        raise InputError("give either --out FILE or --window")
    file = None if out is None else Destination(out, screens.HIGHEST_RATES)
    if window and not screens.has_display():
        raise InputError("--window needs a display, and DISPLAY is not set; use --out FILE.mp4")
    with trusting(trust), eager():
        clips = gather_clips(
            _listed(snapshots),
            env=env,
            model=model,
            generations=_listed(generation),
            offspring=offspring,
            history=whole("history", history),
            seed=seed,
            sample=sample,
            max_steps=max_steps,
        )
        return _show(clips, file, network)


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _show(clips: Sequence[Clip], out: Destination | None, network: bool) -> list[FilmedEpisode]:
    """Writes `out`, or opens a window if it is None."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if out:
        # Gymnasium starts pygame's display even to draw off screen.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    is_gif = out is not None and out.path.suffix.lower() == ".gif"
    with ExitStack() as stack:
        scenes = [stack.enter_context(closing(Scene(*clip, network))) for clip in clips]
        for scene in scenes:
            scene.play()
        # Between products this small, BLAS's threads would spin on the encoder's cores.
        stack.enter_context(threadpool_limits(1))
        film = Film(scenes, SMALL_SIDE if is_gif or len(clips) > 2 else LARGE_SIDE)
        if out:
            _record(film, max(scene.steps_per_second for scene in scenes), out)
        else:
            screens.show_window(film.frame_at, film.seconds)
    return [
        FilmedEpisode(
            label=scene.label,
            seed=scene.episode.seed,
            score=float(scene.outcome.score),
            length=int(scene.outcome.length),
            cut=scene.is_cut,
            actions=actions_of(clip.policy.spec, clip.episode),
            stand_ins=list(clip.policy.spec.stand_ins),
        )
        for clip, scene in zip(clips, scenes, strict=True)
    ]


def _record(film: Film, steps_per_second: float, out: Destination) -> None:
    # A whole number of steps to a frame keeps the motion even.
    highest = screens.HIGHEST_RATES[out.path.suffix.lower()]
    rate = steps_per_second / ceil(steps_per_second / highest)
    frames = round(film.seconds * rate) + 1
    with watched(lambda: f"filming: {round(film.now * rate):,} of {frames:,} frames"):
        screens.write_video((film.frame_at(number / rate) for number in range(frames)), rate, out)
