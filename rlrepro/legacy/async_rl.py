"""The A3C agents that https://github.com/muupan/async-rl saved through Chainer."""

from pathlib import Path

import numpy as np

from rlrepro.core.network.architecture import Architecture, Head, Layer
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.policy import Policy
from rlrepro.errors import InputError
from rlrepro.gym_tf.atari.games import OBSERVATION_SHAPE
from rlrepro.gym_tf.spec import Space
from rlrepro.legacy.environments import choose_environment
from rlrepro.legacy.fields import flat_weights, numbers

# Chainer numbers the layers. The names are those that our own A3C gives them.
_NAMES = {"0/0": "c1", "0/1": "c2", "0/2": "fc1", "1/0": "pi", "2/0": "vf"}
_CONVOLVED = (32, 9, 9)  # what the dense layer sees, channels first
_TRUNK = (
    Layer(kind="conv", name="c1", units=16, size=8, stride=4, padding="valid", activation="relu"),
    Layer(kind="conv", name="c2", units=32, size=4, stride=2, padding="valid", activation="relu"),
    Layer(kind="dense", name="fc1", units=256, activation="relu"),
)


def holds_agent(stored: dict[str, np.ndarray]) -> bool:
    return "0/0/W" in stored


def to_policy(stored: dict[str, np.ndarray], path: Path, env: str | None) -> Policy:
    arrays = _in_our_layout(stored)
    observation = Space(kind="box", shape=OBSERVATION_SHAPE, low=(0.0,), high=(1.0,))
    action = Space(kind="discrete", choices=(len(arrays["pi/b"]),))
    architecture = Architecture(
        input_shape=OBSERVATION_SHAPE,
        layers=(*_TRUNK, Layer(kind="dense", name="pi", units=action.choices[0])),
        head=Head(kind="categorical"),
    )
    config = choose_environment(
        path, env, observation, action, preprocessing="opencv_linear", fire_at_start=False
    )
    spec = PolicySpec(architecture, config, observation, action, sampled=True)
    return Policy(spec, flat_weights(architecture, arrays))


def critic(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays = _in_our_layout(stored)
    return {name: arrays[name] for name in ("vf/w", "vf/b")}


def _in_our_layout(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Chainer's kernels are [out, in, height, width], and ours [height, width, in, out]."""
    if stored.keys() != {f"{layer}/{part}" for layer in _NAMES for part in "Wb"}:
        raise InputError("of Chainer's models, only async-rl's feed-forward A3C agent is read")
    arrays: dict[str, np.ndarray] = {}
    for theirs, ours in _NAMES.items():
        kernel = numbers(stored[f"{theirs}/W"], f"{theirs}/W")
        if ours == "fc1":
            kernel = kernel.reshape(-1, *_CONVOLVED).transpose(2, 3, 1, 0).reshape(-1, len(kernel))
        else:
            kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
        arrays |= {f"{ours}/w": kernel, f"{ours}/b": numbers(stored[f"{theirs}/b"], f"{theirs}/b")}
    return arrays
