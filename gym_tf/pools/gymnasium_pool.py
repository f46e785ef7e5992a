"""Any Gymnasium environment in many slots, on many cores, with NumPy arrays in and out."""

import logging
from typing import Any

import numpy as np

from rlrepro.gym_tf.make import behaviour_of, make_gymnasium
from rlrepro.gym_tf.registry import canonical, describe
from rlrepro.gym_tf.spaces import action_dtype, array_shape
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.system.processes import Workers

_NOT_STARTED = -1  # in place of a seed


class _Shard:
    """Some slots' environments. Each method takes a list of slots and answers a row for each.

    Arrays travel as bytes, which pickle several times faster.
    """

    def __init__(self, config: EnvConfig, slots: range, action_type: np.dtype) -> None:
        self._envs = {slot: make_gymnasium(config) for slot in slots}
        self._action_type = action_type
        self._observations: dict[int, np.ndarray] = {}

    def reset(self, slots: list[int], seeds: list[int]) -> list[bytes]:
        for slot, seed in zip(slots, seeds, strict=True):
            self._observations[slot] = self._envs[slot].reset(seed=seed)[0]
        return [self._observations[slot].tobytes() for slot in slots]

    def step(self, slots: list[int], actions: list[bytes]) -> list[tuple]:
        rows = []
        for slot, action in zip(slots, actions, strict=True):
            outcome = self._envs[slot].step(np.frombuffer(action, self._action_type)[0])
            self._observations[slot] = outcome[0]
            rows.append((outcome[0].tobytes(), *outcome[1:4]))
        return rows

    def replay(self, slots: list[int], episodes: list[tuple[int, bytes]]) -> list[bytes | None]:
        """The last observation of each episode, or None if it ended too soon."""
        return [self._replay(slot, *episode) for slot, episode in zip(slots, episodes, strict=True)]

    def _replay(self, slot: int, seed: int, actions: bytes) -> bytes | None:
        self.reset([slot], [seed])
        ended = False
        for action in np.frombuffer(actions, self._action_type):
            if ended:
                return None
            self._observations[slot], _, terminated, truncated, _ = self._envs[slot].step(action)
            ended = terminated or truncated
        return self._observations[slot].tobytes()

    def behaviours(self, slots: list[int], _: list) -> list[np.ndarray]:
        return [behaviour_of(self._envs[slot], self._observations[slot]) for slot in slots]

    def close(self) -> None:
        for env in self._envs.values():
            env.close()


class GymnasiumPool:
    """A pool for `HostedEnv`. With one worker it starts no process.

    Its state is each episode's seed and actions, since copying an environment can silently
    reset it, whereas any seeded one can be replayed.
    """

    def __init__(self, config: EnvConfig, size: int, workers: int = 1) -> None:
        config = canonical(config)
        self.info = describe(config)
        self.size = size
        self._name = config.id
        self._action_type = np.dtype(
            (action_dtype(self.info.action), array_shape(self.info.action))
        )
        self._observation_shape = array_shape(self.info.observation)
        blank = np.zeros(self._observation_shape, np.float32).tobytes()
        self._observations = [blank] * size
        self._seeds = [_NOT_STARTED] * size
        self._actions = [bytearray() for _ in range(size)]
        count = min(workers, size)
        shards = [(config, range(first, size, count), self._action_type) for first in range(count)]
        # A user's own environment is worth a process even when alone: its crash can be reported.
        apart = count > 1 or (workers > 1 and ":" in config.id)
        self._shards = Workers(_Shard, shards, config.id) if apart else _Shard(*shards[0])

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        chosen, numbers = _as_list(slots), _as_list(seeds)
        observations = self._call("reset", chosen, numbers)
        for slot, seed, observation in zip(chosen, numbers, observations, strict=True):
            self._seeds[slot], self._observations[slot] = seed, observation
            self._actions[slot].clear()

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rewards, `terminated` and `truncated`."""
        chosen, width = _as_list(slots), self._action_type.itemsize
        packed = np.asarray(actions, self._action_type.base).tobytes()
        each = [packed[start : start + width] for start in range(0, len(packed), width)]
        rewards = np.empty(len(chosen), np.float32)
        terminated, truncated = np.empty(len(chosen), bool), np.empty(len(chosen), bool)
        for place, row in enumerate(self._call("step", chosen, each)):
            slot = chosen[place]
            self._observations[slot], rewards[place], terminated[place], truncated[place] = row
            self._actions[slot] += each[place]
        return rewards, terminated, truncated

    def observation(self, slots: np.ndarray) -> np.ndarray:
        packed = bytearray().join([self._observations[slot] for slot in _as_list(slots)])
        return np.ndarray((len(slots), *self._observation_shape), np.float32, packed)

    def final_state(self, slots: np.ndarray) -> np.ndarray:
        chosen = _as_list(slots)
        rows = self._call("behaviours", chosen, chosen)
        return np.array(rows, np.float32) if rows else np.zeros((0, 0), np.float32)

    def state(self) -> dict[str, np.ndarray]:
        width = self._action_type.itemsize
        return {
            "seeds": np.array(self._seeds, np.int64),
            "lengths": np.array([len(actions) // width for actions in self._actions], np.int64),
            "actions": np.frombuffer(b"".join(self._actions), self._action_type),
            "observations": self.observation(np.arange(self.size)),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._seeds = state["seeds"].tolist()
        histories = np.split(state["actions"], np.cumsum(state["lengths"])[:-1])
        self._actions = [bytearray(history.tobytes()) for history in histories]
        self._observations = [row.tobytes() for row in state["observations"]]
        started = [slot for slot, seed in enumerate(self._seeds) if seed != _NOT_STARTED]
        episodes = [(self._seeds[slot], bytes(self._actions[slot])) for slot in started]
        replayed = zip(started, self._call("replay", started, episodes), strict=True)
        if strayed := [slot for slot, last in replayed if last != self._observations[slot]]:
            logging.getLogger(__name__).warning(
                "environment %s did not repeat %d half-played episodes from their seeds and "
                "actions, so they start again and this resume is not exact; "
                "draw all of its randomness from self.np_random",
                self._name,
                len(strayed),
            )
            self.reset(np.array(strayed), state["seeds"][strayed])

    def close(self) -> None:
        self._shards.close()

    def _call(self, method: str, slots: list[int], values: list) -> list:
        if isinstance(self._shards, _Shard):
            return getattr(self._shards, method)(slots, values)
        rows: list[Any] = [None] * len(slots)
        shares: dict[int, list[int]] = {}  # by worker, the places of its slots in `slots`
        for place, slot in enumerate(slots):
            shares.setdefault(slot % len(self._shards), []).append(place)
        for worker, places in shares.items():
            own_slots, own_values = [slots[p] for p in places], [values[p] for p in places]
            self._shards.submit(worker, method, own_slots, own_values)
        for worker, places in shares.items():
            for place, row in zip(places, self._shards.result(worker), strict=True):
                rows[place] = row
        return rows


def _as_list(numbers: np.ndarray) -> list[int]:
    return np.asarray(numbers).tolist()
