"""Exact sharing of work among the episodes of one policy.

A fixed policy has one episode for each no-op count, and these merge: once two of them reach the
same emulator state and frame stack, the rest is the same. So we keep a map from states to the
stretch that follows each, and play only what is not on the map yet.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable

from rlrepro.core.players.atari_drivers import Stretch

# States are compared only where this divides the sum of the RAM's bytes. That depends on the state
# alone, so merged episodes stop at the same places, whatever their step counts.
LANDMARK = 13
# Bounds the memory of all maps together, at about 200 bytes a step.
MOST_STEPS_KEPT = 400_000


class StateGraph:
    """From a state's key, or a start's seed, to the stretch played there and the key it ends at."""

    def __init__(self) -> None:
        self.edges: dict[bytes | int, tuple[Stretch, bytes]] = {}
        self.steps = 0


class StretchCache:
    """The maps of the policies played most recently, for all threads.

    A GA's elite is validated, tested, and validated again in the next generation.
    """

    def __init__(self, most_steps: int = MOST_STEPS_KEPT) -> None:
        self._most_steps = most_steps
        self._maps: OrderedDict[Hashable, StateGraph] = OrderedDict()
        self._steps = 0
        self._lock = threading.Lock()

    def find(self, policy: Hashable, start: bytes | int) -> tuple[Stretch, bytes] | None:
        with self._lock:
            if (routes := self._maps.get(policy)) is None:
                return None
            self._maps.move_to_end(policy)
            return routes.edges.get(start)

    def add(self, policy: Hashable, start: bytes | int, stretch: Stretch, end: bytes) -> None:
        """Older maps make room. One that fills the cache by itself stops growing."""
        with self._lock:
            routes = self._maps.setdefault(policy, StateGraph())
            self._maps.move_to_end(policy)
            length = len(stretch.actions)
            while self._steps + length > self._most_steps and len(self._maps) > 1:
                self._steps -= self._maps.popitem(last=False)[1].steps
            if start not in routes.edges and self._steps + length <= self._most_steps:
                routes.edges[start] = stretch, end
                routes.steps += length
                self._steps += length

    def clear(self) -> None:
        with self._lock:
            self._maps.clear()
            self._steps = 0


STRETCH_CACHE = StretchCache()
