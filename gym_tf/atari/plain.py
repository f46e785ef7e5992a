"""Atari on ale-py's Python interface: the twin of src/emulator/console.h. No TensorFlow."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from rlrepro.gym_tf.atari import games
from rlrepro.gym_tf.atari.preprocessing import preprocess
from rlrepro.gym_tf.atari_settings import ATARI_STARTS, FRAMES_PER_STEP
from rlrepro.gym_tf.spec import EnvConfig

NOOP, FIRE = 0, 1  # joystick codes
NEVER_RESET = -1  # in place of a seed


class SplitMix64:
    """Steele et al. 2014. ALE's own generator cannot be seeded without loading the ROM again."""

    def __init__(self, seed: int) -> None:
        self.state = seed

    def __call__(self) -> int:
        z = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31


class PlainAtari(gymnasium.Env):
    """Rewards are raw, and a lost life does not end the episode."""

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": games.FRAMES_PER_SECOND // FRAMES_PER_STEP,
    }

    def __init__(self, config: EnvConfig, render_mode: str | None = None) -> None:
        self.ale = games.load_emulator(config.id, config.roms)
        self.render_mode = render_mode
        self.seed = NEVER_RESET  # with `actions`, all that decides the episode so far
        self.actions = bytearray()
        self.life_lost = False  # in the last step
        self.random, self.held = SplitMix64(0), NOOP  # where the joystick is
        self.stack = np.zeros(games.OBSERVATION_SHAPE, np.float32)
        self.screens = np.zeros((2, *self.ale.getScreenDims(), 3), np.uint8)
        self._loaded = self.ale.cloneState()
        self._joystick = [action.value for action in self.ale.getMinimalActionSet()]
        self._config = config
        self._step_limit = games.step_limit(config)
        self.observation_space = gymnasium.spaces.Box(0, 1, games.OBSERVATION_SHAPE, np.float32)
        self.action_space = gymnasium.spaces.Discrete(len(self._joystick))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.seed = int(self.np_random.integers(2**31)) if seed is None else seed
        self.random, self.held = SplitMix64(self.seed), NOOP
        self.actions.clear()
        self.life_lost = False
        self._rewind()
        self._start(1 + self.seed % ATARI_STARTS)
        return self.stack.copy(), {"lives": self.ale.lives()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """A finished episode stays as it is."""
        if self.seed == NEVER_RESET:
            raise ValueError("the game has never been reset")
        if not 0 <= action < len(self._joystick):
            raise ValueError(f"action {action} is outside 0 to {len(self._joystick) - 1}")
        reward = 0.0
        if not any(self._ending()):
            lives = self.ale.lives()
            least, most = self._config.frame_range
            frames = least + self.random() % (most - least + 1) if most > least else least
            reward = self._hold(self._joystick[action], frames)
            # Some games show no lives for a few frames before they end.
            self.life_lost = 0 < self.ale.lives() < lives
            if self.life_lost and self._config.restart_after_lost_life:
                reward += self._start(FRAMES_PER_STEP)
            else:
                self.stack = np.dstack([self.stack[..., 1:], self._image()])
            self.actions.append(action)
        return self.stack.copy(), reward, *self._ending(), {"lives": self.ale.lives()}

    def render(self) -> Any:
        # Many games draw some of their objects on alternate frames only.
        return self.screens.max(axis=0) if self.render_mode == "rgb_array" else None

    def behaviour(self) -> np.ndarray:
        return self.ale.getRAM()

    def _rewind(self) -> None:
        # `reset_game` alone remembers earlier episodes. A restore alone leaves the screen stale,
        # and in Q*bert and Tetris, whose resets end within a frame, it even changes the game.
        self.ale.restoreState(self._loaded)
        self.ale.reset_game()

    def _start(self, noop_frames: int) -> float:
        """Begins a game or a life, and its frame stack. Returns the reward earned meanwhile."""
        reward = self._hold(NOOP, noop_frames)
        if self._config.fire_at_start and FIRE in self._joystick:
            reward += self._hold(self._joystick[1], FRAMES_PER_STEP)
            reward += self._hold(self._joystick[2], FRAMES_PER_STEP)
        image = self._image()
        past = image if self._config.repeats_first_image else np.zeros_like(image)
        self.stack = np.dstack([past, past, past, image])
        return reward

    def _hold(self, joystick: int, frames: int) -> float:
        """After game over the emulator stands still, so both screens are then the last one."""
        reward = sum(self._frame(joystick) for _ in range(frames - 1))
        self.ale.getScreenRGB(self.screens[0])
        reward += self._frame(joystick)
        self.ale.getScreenRGB(self.screens[1])
        return float(reward)

    def _frame(self, joystick: int) -> int:
        chance = self._config.repeat_action_probability
        if not (chance and (self.random() >> 11) / 2**53 < chance):
            self.held = joystick
        return self.ale.act(self.held)

    def _image(self) -> np.ndarray:
        return preprocess(self._config.preprocessing, self.screens)

    def _ending(self) -> tuple[bool, bool]:
        terminated = self.ale.game_over()
        return terminated, not terminated and len(self.actions) >= self._step_limit
