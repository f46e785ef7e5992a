"""The five classic-control tasks as `Dynamics`. States are laid out as in Gymnasium."""

from collections.abc import Sequence
from math import pi

from rlrepro.gym_tf.envs.trigonometry import sin_cos, wrap_angle
from rlrepro.gym_tf.spec import EnvInfo
from rlrepro.system.runtime import Tensor, tf

Step = tuple[Tensor, Tensor, Tensor]


class _Task:
    def __init__(self, info: EnvInfo) -> None:
        self.info = info

    def observe(self, state: Tensor) -> Tensor:
        return state

    def behaviour(self, state: Tensor) -> Tensor:
        return self.observe(state)


class CartPole(_Task):
    """Barto, Sutton and Anderson (1983). State: position, speed, angle, angular speed."""

    reset_draws = 4

    def initial_state(self, uniform: Tensor) -> Tensor:
        return 0.1 * uniform - 0.05

    def advance(self, state: Tensor, action: Tensor) -> Step:
        gravity, pole_mass, total_mass, half_length, seconds = 9.8, 0.1, 1.1, 0.5, 0.02
        position, speed, angle, spin = tf.unstack(state, 4, axis=1)
        sin, cos = sin_cos(angle)
        force = 20 * tf.cast(action, tf.float32) - 10
        lever = pole_mass * half_length / total_mass
        push = force * (1 / total_mass) + lever * spin * spin * sin
        spin_rate = (gravity * sin - cos * push) / (half_length * 4 / 3 - lever * cos * cos)
        acceleration = push - lever * spin_rate * cos
        position, speed = position + seconds * speed, speed + seconds * acceleration
        angle, spin = angle + seconds * spin, spin + seconds * spin_rate
        fallen = (tf.abs(position) > 2.4) | (tf.abs(angle) > 12 * pi / 180)
        return tf.stack([position, speed, angle, spin], axis=1), tf.ones_like(position), fallen


class Pendulum(_Task):
    """State: the angle from upright, kept within ±π for float32's sake, and the angular speed."""

    reset_draws = 2

    def initial_state(self, uniform: Tensor) -> Tensor:
        return (2 * uniform - 1) * [pi, 1.0]

    def advance(self, state: Tensor, action: Tensor) -> Step:
        seconds = 0.05
        angle, spin = tf.unstack(state, 2, axis=1)
        torque = tf.clip_by_value(action[:, 0], -2.0, 2.0)
        cost = angle * angle + 0.1 * spin * spin + 0.001 * torque * torque
        spin = tf.clip_by_value(spin + (15 * sin_cos(angle)[0] + 3 * torque) * seconds, -8.0, 8.0)
        state = tf.stack([wrap_angle(angle + spin * seconds), spin], axis=1)
        return state, -cost, tf.zeros_like(cost, tf.bool)

    def observe(self, state: Tensor) -> Tensor:
        sin, cos = sin_cos(state[:, 0])
        return tf.stack([cos, sin, state[:, 1]], axis=1)


class Acrobot(_Task):
    """Sutton and Barto (1998), section 11.3. State: two joint angles, then their speeds."""

    reset_draws = 4

    def initial_state(self, uniform: Tensor) -> Tensor:
        return 0.2 * uniform - 0.1

    def advance(self, state: Tensor, action: Tensor) -> Step:
        seconds = 0.2
        torque = tf.cast(action, tf.float32) - 1
        start = tf.unstack(state, 4, axis=1)

        def moved(rates: Sequence[Tensor], time: float) -> list[Tensor]:
            return [value + time * rate for value, rate in zip(start, rates, strict=True)]

        # One fourth-order Runge-Kutta step.
        slopes = [self._rates(start, torque)]
        for time in (seconds / 2, seconds / 2, seconds):
            slopes.append(self._rates(moved(slopes[-1], time), torque))
        total = [a + 2 * (b + c) + d for a, b, c, d in zip(*slopes, strict=True)]
        upper, lower, upper_spin, lower_spin = moved(total, seconds / 6)
        upper, lower = wrap_angle(upper), wrap_angle(lower)
        upper_spin = tf.clip_by_value(upper_spin, -4 * pi, 4 * pi)
        lower_spin = tf.clip_by_value(lower_spin, -9 * pi, 9 * pi)
        raised = -sin_cos(upper)[1] - sin_cos(upper + lower)[1] > 1
        state = tf.stack([upper, lower, upper_spin, lower_spin], axis=1)
        return state, tf.cast(raised, tf.float32) - 1, raised

    @staticmethod
    def _rates(state: Sequence[Tensor], torque: Tensor) -> list[Tensor]:
        """The book's equations, with masses, lengths and moments of 1 and centres at 0.5."""
        gravity = 9.8
        upper, lower, upper_spin, lower_spin = state
        upper_sin, upper_cos = sin_cos(upper)
        sin, cos = sin_cos(lower)
        d1, d2 = 3.5 + cos, 1.25 + 0.5 * cos
        phi2 = 0.5 * gravity * (upper_sin * cos + upper_cos * sin)
        phi1 = 1.5 * gravity * upper_sin - sin * lower_spin * (0.5 * lower_spin + upper_spin) + phi2
        share = d2 / d1
        drive = torque + share * phi1 - 0.5 * upper_spin * upper_spin * sin - phi2
        lower_rate = drive / (1.25 - share * d2)
        return [upper_spin, lower_spin, -(d2 * lower_rate + phi1) / d1, lower_rate]

    def observe(self, state: Tensor) -> Tensor:
        upper, lower, upper_spin, lower_spin = tf.unstack(state, 4, axis=1)
        (upper_sin, upper_cos), (lower_sin, lower_cos) = sin_cos(upper), sin_cos(lower)
        columns = [upper_cos, upper_sin, lower_cos, lower_sin, upper_spin, lower_spin]
        return tf.stack(columns, axis=1)


class _Valley(_Task):
    """Moore (1990). State: position, speed."""

    reset_draws = 1

    def initial_state(self, uniform: Tensor) -> Tensor:
        return tf.concat([0.2 * uniform - 0.6, tf.zeros_like(uniform)], axis=1)

    def _drive(self, state: Tensor, push: Tensor, goal: float) -> tuple[Tensor, Tensor]:
        left_edge = -1.2
        position, speed = tf.unstack(state, 2, axis=1)
        speed = tf.clip_by_value(speed + (push - 0.0025 * sin_cos(3 * position)[1]), -0.07, 0.07)
        position = tf.clip_by_value(position + speed, left_edge, 0.6)
        speed = tf.where(position <= left_edge, tf.maximum(speed, 0.0), speed)
        return tf.stack([position, speed], axis=1), (position >= goal) & (speed >= 0)


class MountainCar(_Valley):
    def advance(self, state: Tensor, action: Tensor) -> Step:
        push = 0.001 * (tf.cast(action, tf.float32) - 1)
        state, arrived = self._drive(state, push, goal=0.5)
        return state, -tf.ones_like(push), arrived


class MountainCarContinuous(_Valley):
    def advance(self, state: Tensor, action: Tensor) -> Step:
        asked = action[:, 0]
        state, arrived = self._drive(state, 0.0015 * tf.clip_by_value(asked, -1.0, 1.0), goal=0.45)
        # Gym charges for the action asked for, not for the clipped one.
        return state, 100 * tf.cast(arrived, tf.float32) - 0.1 * asked * asked, arrived
