"""The random numbers behind Gymnasium's `reset(seed=...)`, in TensorFlow ops.

So a seed means the same start in the graph and outside it. Gymnasium draws from NumPy's default
generator: O'Neill's PCG64 (2014), seeded through her `seed_seq_fe` hash.
"""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from rlrepro.system.runtime import Tensor, tf

_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_WORD = 2**32


def start_draws(seeds: Tensor, count: int) -> Tensor:
    """float32 [n, count]: `default_rng(seed).random(count)` of each int64 seed, to 24 bits."""
    states = _generator_states(_hashed(seeds), count)
    high, low = (_join(*states[first : first + 2]) for first in (2, 0))
    folded, turn = high ^ low, tf.bitwise.right_shift(high, 58)
    output = tf.bitwise.right_shift(folded, turn) | tf.bitwise.left_shift(folded, (64 - turn) & 63)
    return tf.cast(tf.bitwise.right_shift(output, 40), tf.float32) * 2.0**-24


def _join(low: Tensor, high: Tensor) -> Tensor:
    return low | tf.bitwise.left_shift(high, 32)


def _fold(word: Tensor) -> Tensor:
    return word ^ tf.bitwise.right_shift(word, 16)


def _hasher(constant: int, multiplier: int) -> Callable[[Tensor], Tensor]:
    def hash_next(word: Tensor) -> Tensor:
        nonlocal constant
        word ^= np.uint32(constant)
        constant = constant * multiplier % _WORD
        return _fold(word * np.uint32(constant))

    return hash_next


def _hashed(seeds: Tensor) -> list[Tensor]:
    """`SeedSequence(seed).generate_state(8)`: eight uint32 [n]."""
    seeds = tf.cast(seeds, tf.int64)
    low, high = (tf.cast(part, tf.uint32) for part in (seeds % _WORD, seeds // _WORD))
    hash_in, hash_out = _hasher(0x43B0D7E5, 0x931E8875), _hasher(0x8B51F9DD, 0x58F38DED)
    pool = [hash_in(word) for word in (low, high, tf.zeros_like(low), tf.zeros_like(low))]
    for source, target in permutations(range(4), 2):
        mixed = pool[target] * np.uint32(0xCA01F9DD) - hash_in(pool[source]) * np.uint32(0x4973F715)
        pool[target] = _fold(mixed)
    return [hash_out(pool[index % 4]) for index in range(8)]


def _generator_states(words: list[Tensor], count: int) -> list[Tensor]:
    """The 128-bit state at each draw, as four 32-bit digits in uint64 [n, count], lowest first.

    With M the multiplier, the state at draw k is start × M^(k+2) + (2 × stream + 1) × Σ M^j over
    j ≤ k + 2. That is linear in the hashed words, so one exact float64 product does every draw.
    """
    powers = [pow(_PCG_MULTIPLIER, k, 2**128) for k in range(count + 2)]
    sums = [sum(powers[: k + 3]) for k in range(count)]
    places = [2**64, 2**96, 1, 2**32]
    factors = [[place * power for power in powers[2:]] for place in places]
    factors += [[place * 2 * total for total in sums] for place in places]
    # 32-bit words times 16-bit digits, summed nine at a time, stay below 2^53.
    table = [
        [factor >> 16 * digit & 0xFFFF for digit in range(8) for factor in row]
        for row in (*factors, sums)
    ]
    floats = [tf.cast(word, tf.float64) for word in words]
    # Not ones of uint32, which TensorFlow's constant folding turns into zeros.
    terms = tf.stack([*floats, tf.ones_like(floats[0])], axis=1)
    columns = tf.split(tf.cast(terms @ np.array(table, np.float64), tf.uint64), 8, axis=1)
    digits, carry = [], 0
    for column in columns:
        total = column + carry
        digits.append(total & 0xFFFF)
        carry = tf.bitwise.right_shift(total, 16)
    return [digits[i] | tf.bitwise.left_shift(digits[i + 1], 16) for i in range(0, 8, 2)]
