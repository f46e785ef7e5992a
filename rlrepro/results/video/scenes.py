"""An episode that has been played, gone through again for its pictures."""

import logging
import re
from contextlib import closing
from math import isclose
from typing import Any

import numpy as np
from PIL import Image

from rlrepro.core.players.contract import Episode, Recording
from rlrepro.core.players.select import make_player
from rlrepro.core.policy import Policy
from rlrepro.gym_tf import registry
from rlrepro.gym_tf.make import make_dynamics, make_gymnasium
from rlrepro.results.video.cameras import FrameReader, MujocoCamera, maze_picture
from rlrepro.results.video.network_view import NetworkView
from rlrepro.runs.evaluation import is_cut
from rlrepro.runs.progress import scoring_progress

_log = logging.getLogger(__name__)


class Scene:
    """The episode is played by `evaluate`'s own player, so their scores cannot differ.

    A Gymnasium environment then follows the trace, and draws.
    """

    def __init__(self, policy: Policy, episode: Episode, label: str, network: bool) -> None:
        self.label, self.episode = label, episode
        self._policy = policy
        config = policy.spec.env
        self.env_id = config.id
        self.steps_per_second = registry.describe(config).steps_per_second
        self._is_maze = config.id == "maze"
        self._path: list[np.ndarray] = []
        self.env: Any = make_gymnasium(config, None if self._is_maze else "rgb_array")
        is_mujoco = hasattr(self.env.unwrapped, "mujoco_renderer")
        camera = MujocoCamera(self.env) if is_mujoco else self.env
        self._frames = FrameReader(camera.render, config.id)
        self.network = NetworkView(policy, _action_names(self.env)) if network else None
        self.step, self.score = 0, 0.0
        self._warned = False

    def play(self) -> None:
        if not self._is_maze:  # a fault in drawing shows before the episode, which may be long
            self.env.reset(seed=self.episode.seed)
            self._frames.read()
        spec = self._policy.spec
        with (
            scoring_progress(self.env_id, returns=(), total=1),
            closing(make_player(spec, Recording(trace=True))) as player,
        ):
            [self.outcome] = player.play(self._policy.theta, [self.episode])
        self.is_cut = is_cut(self.outcome, spec.env)
        assert self.outcome.trace is not None
        self._trace = self.outcome.trace
        if self._trace.states is not None and self.network:
            self._observations = np.asarray(make_dynamics(spec.env).observe(self._trace.states))
        self._arrive(self.env.reset(seed=self.episode.seed)[0])

    @property
    def seconds(self) -> float:
        return self.outcome.length / self.steps_per_second

    @property
    def finished(self) -> bool:
        return self.step == self.outcome.length

    @property
    def next_action(self) -> np.ndarray | None:
        return None if self.finished else self._trace.actions[self.step]

    def advance_to(self, step: int) -> None:
        while self.step < min(step, self.outcome.length):
            observation, reward, *_ = self.env.step(self.next_action)
            recorded = float(self._trace.rewards[self.step])
            if self._trace.states is None and not isclose(reward, recorded, rel_tol=1e-5):
                self._warn_of_drift()
            self.step += 1
            self.score = self.outcome.score if self.finished else self.score + recorded
            self._arrive(observation)

    def picture(self, side: int) -> Image.Image:
        """Enlarged by a whole factor, to at most `side` pixels if it is smaller than that."""
        if self._is_maze:
            return maze_picture(self.env.unwrapped, self._path, side)
        picture = self._frames.read()
        factor = max(side // max(picture.size), 1)
        size = (factor * picture.width, factor * picture.height)
        return picture.resize(size, Image.Resampling.NEAREST)

    def close(self) -> None:
        self.env.close()

    def _arrive(self, observation: np.ndarray) -> None:
        states = self._trace.states
        if states is not None:
            # In-graph dynamics differ from Gymnasium's in their last bits, and would drift apart.
            self.env.unwrapped.state = states[self.step].copy()
        if self._is_maze:
            self._path.append(self.env.unwrapped.position)
        if self.network:
            self.network.see(observation if states is None else self._observations[self.step])

    def _warn_of_drift(self) -> None:
        if not self._warned:
            _log.warning(
                "%s does not repeat an episode from its seed and actions: from step %d the "
                "pictures show another episode than the score does.",
                self.env_id,
                self.step + 1,
            )
        self._warned = True


def _action_names(env: Any) -> list[str]:
    emulator = getattr(env.unwrapped, "ale", None)
    names = [action.name.lower() for action in emulator.getMinimalActionSet()] if emulator else []
    return [re.sub(r"(?<=.)(left|right|fire)", r" \1", name) for name in names]
