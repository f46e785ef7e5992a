"""Sine and cosine from sums and products alone.

TensorFlow's own kernels round a row differently in the vector body and the scalar tail of a loop,
and XLA calls the C library an element at a time. Polynomials do neither.
"""

from math import factorial, pi

from rlrepro.system.runtime import Tensor, tf

# π in two parts. The first has so few bits that its whole multiples are exact in float32.
_PI_HIGH = 3.140625
_PI_LOW = pi - _PI_HIGH
# Taylor series, highest power first: within float32's rounding for |x| ≤ π/2.
_SINE = [(-1) ** k / factorial(2 * k + 1) for k in range(6, -1, -1)]
_COSINE = [(-1) ** k / factorial(2 * k) for k in range(6, -1, -1)]


def sin_cos(angle: Tensor) -> tuple[Tensor, Tensor]:
    half_turns = tf.floor(angle * (1 / pi) + 0.5)
    rest = _minus_half_turns(angle, half_turns)
    sign = 1 - 2 * (half_turns - 2 * tf.floor(0.5 * half_turns))
    square = rest * rest
    return sign * rest * _polynomial(_SINE, square), sign * _polynomial(_COSINE, square)


def wrap_angle(angle: Tensor) -> Tensor:
    """The same direction within ±π."""
    return _minus_half_turns(angle, 2 * tf.floor(angle * (0.5 / pi) + 0.5))


def _minus_half_turns(angle: Tensor, count: Tensor) -> Tensor:
    return (angle - count * _PI_HIGH) - count * _PI_LOW


def _polynomial(coefficients: list[float], x: Tensor) -> Tensor:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value
