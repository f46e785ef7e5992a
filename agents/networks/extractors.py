"""The convolutional front ends that the sources use for images."""

from typing import Literal

from rlrepro.agents.settings import AgentSettings
from rlrepro.core.network.architecture import Layer
from rlrepro.core.network.custom_network import custom_layer
from rlrepro.errors import InputError
from rlrepro.gym_tf.spec import EnvConfig, EnvInfo

# nature: Mnih et al. 2015. nips: Mnih et al. 2013 and 2016. The others are Deep-RL-Keras's.
Extractor = Literal["nature", "nips", "pooled_small", "pooled_large"]

# (filters, size, stride) for each convolution, and the units of the dense layer that follows.
_EXTRACTORS: dict[str, tuple[list[tuple[int, int, int]], int | None]] = {
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),
    "nips": ([(16, 8, 4), (32, 4, 2)], 256),
    "pooled_small": ([(32, 3, 1), (32, 3, 1)], None),
    "pooled_large": ([(32, 8, 1), (64, 4, 1), (64, 3, 1)], 256),
}


def extractor_layers(name: Extractor) -> list[Layer]:
    convolutions, dense_units = _EXTRACTORS[name]
    pooled, layers = name.startswith("pooled"), []
    for number, (units, size, stride) in enumerate(convolutions, start=1):
        layers.append(
            Layer(
                kind="conv",
                name=f"c{number}",
                units=units,
                size=size,
                stride=stride,
                padding="same" if pooled else "valid",
                activation="relu",
            )
        )
        if pooled:
            layers.append(
                Layer(kind="max_pool", name=f"pool{number}", size=2, stride=2, padding="valid")
            )
    if dense_units:
        layers.append(Layer(kind="dense", name="fc1", units=dense_units, activation="relu"))
    return layers


def front_end(
    settings: AgentSettings, extractor: Extractor | None, input_shape: tuple[int, ...]
) -> list[Layer]:
    """What comes before the hidden layers: the user's network, convolutions, or nothing."""
    if settings.network:
        return [custom_layer(settings.network, input_shape)]
    return extractor_layers(extractor) if extractor and settings.convolutional else []


def check_images(policy: str, name: Extractor, env: EnvConfig, info: EnvInfo) -> None:
    shape = info.observation.shape
    for layer in extractor_layers(name):
        if layer.kind != "dense" and (
            len(shape) != 3 or min(shape := layer.output_shape(shape)) < 1
        ):
            raise InputError(
                f"policy is '{policy}', which needs images of [height, width, channels] large "
                f"enough for the {name} convolutions, but {env.id} shows "
                f"{list(info.observation.shape)}; use MlpPolicy"
            )
