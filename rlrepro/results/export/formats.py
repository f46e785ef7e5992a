"""Writing a policy for programs that have TensorFlow but not rlrepro."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import rlrepro
from rlrepro.core.network.policy_spec import PolicySpec
from rlrepro.core.policy import Policy, weights_sha256
from rlrepro.errors import InputError
from rlrepro.files import PARTIAL_PREFIX, write_failure
from rlrepro.results.export.keras_model import to_keras
from rlrepro.system.failures import describe_exception
from rlrepro.system.runtime import tf

FORMAT_VERSION = 1
KERAS_MODEL, SAVED_MODEL, DESCRIPTION = "model.keras", "saved_model", "policy.json"


@dataclass(frozen=True)
class Export:
    keras_model: str
    saved_model: str
    description: str
    stand_ins: list[str]  # what an old file lacked, and what was used instead


def check_destination(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out}: it already exists; name a new or empty folder")


def export_policy(policy: Policy, out: Path) -> Export:
    """Fills the new or empty folder `out`. A failure leaves nothing in it."""
    check_destination(out)
    partial = out / f"{PARTIAL_PREFIX}{os.getpid()}"
    try:
        partial.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}; name a folder you can write") from error
    names = (KERAS_MODEL, SAVED_MODEL, DESCRIPTION)
    try:
        model = to_keras(policy)
        model.save(partial / KERAS_MODEL)
        _write_saved_model(model, partial / SAVED_MODEL)
        (partial / DESCRIPTION).write_text(json.dumps(_description(policy), indent=2) + "\n")
        for name in names:
            (partial / name).rename(out / name)
    except (OSError, tf.errors.OpError) as error:
        raise write_failure(out, OSError(" ".join(str(error).split()))) from error
    except (TypeError, ValueError, NotImplementedError) as error:
        own = [layer.custom.function for layer in policy.spec.architecture.layers if layer.custom]
        if not own:
            raise
        raise InputError(
            f"network {own[0]}: tf-keras cannot save it ({describe_exception(error):.200}); "
            "give each layer of your own a get_config"
        ) from error
    finally:
        shutil.rmtree(partial)
    keras_model, saved_model, description = (str(out / name) for name in names)
    return Export(keras_model, saved_model, description, list(policy.spec.stand_ins))


def _write_saved_model(model: Any, folder: Path) -> None:
    """One function and its variables: no Keras is needed to load or serve it."""
    specs = [
        tf.TensorSpec(tensor.shape, tensor.dtype, name) for name, tensor in model.input.items()
    ]

    def serve(*tensors: Any) -> dict[str, Any]:
        return model(dict(zip(model.input, tensors, strict=True)))

    module = tf.Module()
    module.weights = list(model.weights)
    module.__call__ = tf.function(serve, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(folder), signatures=module.__call__)


def _description(policy: Policy) -> dict[str, Any]:
    spec = policy.spec
    logstd = spec.architecture.unflatten(policy.theta).get("head/logstd")
    return {
        "format_version": FORMAT_VERSION,
        "rlrepro": rlrepro.__version__,
        "weights_sha256": weights_sha256(policy),
        "env": spec.env.model_dump(),
        "observation_space": spec.observation_space.model_dump(),
        "action_space": spec.action_space.model_dump(),
        "stacked_frames": spec.stacked_frames,
        "blank_frame": _blank_frame(spec),
        "state_size": spec.architecture.state_size,
        "head": spec.architecture.head.model_dump(),
        "logstd": None if logstd is None else logstd.tolist(),
        "stand_ins": list(spec.stand_ins),
    }


def _blank_frame(spec: PolicySpec) -> Any:
    """What a stack holds before an episode's first observation. None is that observation again."""
    if not spec.blank_history:
        return None
    blank = spec.normaliser.mean if spec.normaliser else np.zeros(spec.observation_space.shape)
    return blank.tolist()
