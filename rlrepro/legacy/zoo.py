"""The hyperparameter files of rl-baselines-zoo, read as its train.py read them.

https://github.com/araffin/rl-baselines-zoo has a YAML file for each algorithm, with a row for each
environment. What a row leaves out takes the default of stable-baselines 2.
"""

import ast
import logging
from collections.abc import Callable
from typing import Any

from rlrepro.errors import InputError, suggest
from rlrepro.gym_tf import ids
from rlrepro.gym_tf.atari.games import GAMES

Table = dict[str, Any]

ALGORITHMS = {"ppo2": "ppo", "a2c": "a2c", "ddpg": "ddpg", "dqn": "dqn"}

# The constructors' arguments that are settings here too, with stable-baselines' defaults.
_ON_POLICY = {"gamma": 0.99, "n_envs": 1, "ent_coef": 0.01, "max_grad_norm": 0.5}
_DEFAULTS: dict[str, Table] = {
    "ppo": _ON_POLICY
    | {"n_steps": 128, "nminibatches": 4, "noptepochs": 4, "lam": 0.95, "vf_coef": 0.5}
    | {"learning_rate": 2.5e-4, "cliprange": 0.2, "cliprange_vf": None},
    "a2c": _ON_POLICY
    | {"n_steps": 5, "vf_coef": 0.25, "learning_rate": 7e-4, "lr_schedule": "constant"}
    | {"alpha": 0.99, "epsilon": 1e-5, "momentum": 0.0},
    "ddpg": {"gamma": 0.99, "buffer_size": 50_000, "batch_size": 128, "tau": 0.001}
    | {"nb_rollout_steps": 100, "nb_train_steps": 50, "actor_lr": 1e-4, "critic_lr": 1e-3}
    | {"observation_range": "auto"},  # ±5 on the zoo's tasks
    "dqn": {"gamma": 0.99, "buffer_size": 50_000, "batch_size": 32, "learning_rate": 5e-4}
    | {"train_freq": 1, "learning_starts": 1000, "target_network_update_freq": 500}
    | {"double_q": True, "exploration_fraction": 0.1}
    | {"exploration_initial_eps": 1.0, "exploration_final_eps": 0.02}
    | {"prioritized_replay": False, "prioritized_replay_alpha": 0.6}
    | {"prioritized_replay_beta0": 0.4, "prioritized_replay_eps": 1e-6},
}
# What we have no counterpart of, with the value that switches it off.
_ABSENT: dict[str, Table] = {
    "ppo": {},
    "a2c": {},
    # Its L2 penalty leaves out the biases and the last layer, and it clips each variable apart.
    "ddpg": {"normalize_returns": False, "enable_popart": False, "random_exploration": 0.0}
    | {"reward_scale": 1.0, "critic_l2_reg": 0.0, "clip_norm": None},
    "dqn": {"param_noise": False, "prioritized_replay_beta_iters": None},
}
_RENAMED = {"memory_limit": "buffer_size", "normalize_observations": "norm_obs"}  # DDPG's
_TRAIN_PY = ("n_timesteps", "policy", "policy_kwargs", "n_envs", "normalize", "frame_stack")

_ACTOR_CRITICS: dict[str, Table] = {
    **{
        f"{front}{cell}Policy": {"policy": f"{front}{cell}Policy"}
        for front in ("Mlp", "Cnn")
        for cell in ("", "Lstm", "LnLstm")
    },
    "CustomMlpPolicy": {"policy": "MlpPolicy", "net_arch": [{"pi": [16], "vf": [16]}]},
}
_POLICIES: dict[str, dict[str, Table]] = {
    "ppo": _ACTOR_CRITICS,
    "a2c": _ACTOR_CRITICS,
    "ddpg": {"MlpPolicy": {}, "LnMlpPolicy": {"layer_norm": True}},
    "dqn": {
        "MlpPolicy": {},
        "LnMlpPolicy": {"layer_norm": True},
        "CnnPolicy": {"policy": "CnnPolicy"},
        "LnCnnPolicy": {"policy": "CnnPolicy", "layer_norm": True},
        "CustomDQNPolicy": {"layers": [64], "layer_norm": True},
    },
}
_POLICY_KWARGS = {
    "ppo": ("net_arch", "layers", "act_fun", "n_lstm"),
    "a2c": ("net_arch", "layers", "act_fun", "n_lstm"),
    "ddpg": ("layers", "act_fun", "layer_norm"),
    "dqn": ("layers", "act_fun", "layer_norm", "dueling"),
}
_VEC_NORMALIZE = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma")

# What `make_atari_env` and `VecFrameStack` do.
_ATARI_ENV = {"preprocessing": "area", "restart_after_lost_life": True, "stack_padding": "zeros"}
_ATARI_SETTINGS = {"clip_rewards_to_sign": True, "life_loss_is_terminal": True}
# Its successor's files have the same names and other defaults.
_STABLE_BASELINES_3 = ("gae_lambda", "gradient_steps", "target_update_interval", "use_sde")

log = logging.getLogger(__name__)


def translate(
    rows: Table, stem: str, algo: str | None, env: str | None, overrides: Table
) -> tuple[Table, Callable[[str], str]]:
    """Our config for the row of `env`, and the way from its dotted keys back to the file's.

    Takes those of `overrides` that are in the zoo's keys out of it, and applies them.
    """
    algorithm = _algorithm(stem, algo)
    is_atari = env is not None and ids.find(env) in GAMES
    row = _Row(rows, _row_name(rows, env, is_atari), algorithm, overrides)
    document: Table = {
        "algorithm": algorithm,
        "description": f"{algorithm.upper()} at the settings of the zoo's row {row.name}",
        "source": f"rl-baselines-zoo, hyperparams/{stem}.yml",
        "steps": row.take("n_timesteps", "steps"),
        "env": {"id": env} | (_ATARI_ENV if is_atari else {}),
        "settings": row.settings,
        "published": {"source": "zoo", "algorithm": algorithm.upper()},
    }
    row.settings |= {"time_limit_is_terminal": True} | (_ATARI_SETTINGS if is_atari else {})
    for key, default in _DEFAULTS[algorithm].items():
        row.set(key, row.left.pop(key, default), key)
    _policy(row)
    if specifics := {"ppo": _ppo, "ddpg": _ddpg, "dqn": _dqn}.get(algorithm):
        specifics(row)
    _normalize(row, is_atari)
    _frame_stack(row)
    row.refuse_what_is_left()
    return document, lambda key: row.origins.get(key, key)


class _Row:
    """The keys of a row that are still to be read, and the settings that the others gave."""

    def __init__(self, rows: Table, name: str, algorithm: str, overrides: Table) -> None:
        self.name, self.algorithm = name, algorithm
        self.is_on_policy = algorithm in ("ppo", "a2c")
        self.known = [*_TRAIN_PY, "env_wrapper", *_DEFAULTS[algorithm], *_ABSENT[algorithm]]
        self.known += [*_RENAMED, "noise_type", "noise_std"] if algorithm == "ddpg" else []
        self.left = dict(rows[name])
        self._given = [key for key in overrides if key in self.known or key in self.left]
        for key in self._given:
            value = overrides.pop(key)
            self.left[key] = None if value == "none" else value
        self.settings: Table = {}
        self.origins: dict[str, str] = {}

    def where(self, key: str) -> str:
        return f"--set {key}" if key in self._given else f"{self.name}.{key}"

    def take(self, key: str, ours: str) -> Any:
        if key not in self.left:
            raise InputError(f"{self.where(key)} is missing; add it")
        self.origins[ours] = self.where(key)
        return self.left.pop(key)

    def set(self, setting: str, value: Any, key: str) -> None:
        self.settings[setting], self.origins[f"settings.{setting}"] = value, self.where(key)

    def refusal(self, key: str, value: Any, remedy: str) -> InputError:
        return InputError(f"{self.where(key)} = {value!r:.80}: {remedy}")

    def keywords(self, key: str, text: Any, known: tuple[str, ...]) -> Table:
        """Of a value such as "dict(layers=[64])", which train.py would evaluate."""
        try:
            found = _literal(ast.parse(text.strip(), mode="eval").body) if text else {}
            unknown = [name for name in found.keys() if name not in known]  # noqa: SIM118
        except (AttributeError, SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            remedy = 'nothing is evaluated here; write plain values, as in "dict(key=[64, 64])"'
            raise self.refusal(key, text, remedy) from None
        if unknown:
            remedy = f"{unknown[0]} is not supported; {suggest(str(unknown[0]), known)}"
            raise self.refusal(key, text, remedy)
        return found

    def refuse_what_is_left(self) -> None:
        absent = _ABSENT[self.algorithm]
        for key, value in self.left.items():
            if value == (off := absent.get(key)):
                continue
            if key == "env_wrapper":
                remedy = "it is not imported; give --set env_wrapper=none, and --set env.wrappers="
                remedy += "MODULE:CLASS for a Gymnasium wrapper that does the same"
            elif key in absent:
                remedy = f"rlrepro's {self.algorithm} does not have it; to train without it, give "
                remedy += f"--set {key}={str(off).lower()}"
            else:
                remedy = f"not a key of the zoo's {self.algorithm}; {suggest(str(key), self.known)}"
            raise self.refusal(key, value, remedy)


def _algorithm(stem: str, algo: str | None) -> str:
    """The file's name says it, unless the file has been renamed."""
    named, given = ALGORITHMS.get(stem.lower()), (algo or "").lower()
    chosen = ALGORITHMS.get(given, given) if given and ":" not in given else named
    if chosen not in ALGORITHMS.values():
        raise InputError(
            "of the zoo's files, ppo2.yml, a2c.yml, ddpg.yml and dqn.yml are read; "
            "if this is one of them under another name, say which with --algo"
        )
    if named and named != chosen:
        raise InputError(f"it is the zoo's file for {named}; drop --algo {algo}")
    return str(chosen)


def _row_name(rows: Table, env: str | None, is_atari: bool) -> str:
    if odd := [name for name, row in rows.items() if not isinstance(row, dict)]:
        raise InputError(
            f"{odd[0]} is not a row of keys, as the zoo's files have for each environment; "
            "write a config of your own as .toml"
        )
    if marks := [key for row in rows.values() for key in _STABLE_BASELINES_3 if key in row]:
        raise InputError(
            f"{marks[0]} is a key of Stable-Baselines3, whose defaults differ; "
            "only the files of rl-baselines-zoo, for stable-baselines 2, are read"
        )
    names = list(map(str, rows))
    if env is None:
        raise InputError(f"it has a row for each environment; give --env, and {suggest('', names)}")
    # An id that is gone runs as its successor, so either finds the row.
    same = [name for name in names if (found := ids.find(name)) and found == ids.find(env)]
    for name in (env, env.partition(":")[2], *same, *["atari"] * is_atari):
        if name in rows:
            return name
    raise InputError(f"it has no row for {env}; {suggest(env, names)}")


def _ppo(row: _Row) -> None:
    """`lin_3e-4` falls from that value to 0."""
    schedules = {"learning_rate": "lr_schedule", "cliprange": "cliprange_schedule"}
    settings = row.settings
    if settings["cliprange_vf"] == settings["cliprange"] and _is_linear(settings["cliprange"]):
        settings["cliprange_vf"] = None  # which follows cliprange
    if _is_linear(value := settings["cliprange_vf"]):
        raise row.refusal("cliprange_vf", value, "give a number, or the value of cliprange")
    for key, schedule in schedules.items():
        settings[schedule] = "linear" if _is_linear(settings[key]) else "constant"
        if _is_linear(settings[key]):
            settings[key] = settings[key].removeprefix("lin_")


def _is_linear(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("lin_")


def _ddpg(row: _Row) -> None:
    for key, setting in _RENAMED.items():
        if (value := row.left.pop(key, None)) is not None:
            row.set(setting, value, key)
    if (kind := row.left.pop("noise_type", None)) is None:
        row.left.pop("noise_std", None)
        row.settings["noise_std"] = 0.0
    elif kind in ("normal", "ornstein-uhlenbeck"):
        row.settings["noise_type"] = kind
        row.settings["noise_std"] = row.take("noise_std", "settings.noise_std")
    else:
        remedy = "rlrepro's ddpg lacks it; give --set noise_type=normal or =ornstein-uhlenbeck"
        raise row.refusal("noise_type", kind, remedy)


def _dqn(row: _Row) -> None:
    """V has hidden layers of its own. After convolutions, A has none."""
    settings = row.settings
    settings |= {"max_grad_norm": 10.0, "clip_grad_per_variable": True}
    if settings.setdefault("dueling", True):
        settings["value_layers"] = settings.get("layers", [64, 64])
    if settings.get("policy") == "CnnPolicy":
        settings["layers"] = []


def _policy(row: _Row) -> None:
    policies, name = _POLICIES[row.algorithm], str(row.take("policy", "settings.policy"))
    if name not in policies:
        raise row.refusal("policy", name, f"no such policy here; {suggest(name, policies)}")
    for setting, value in policies[name].items():
        row.set(setting, value, "policy")
    text = row.left.pop("policy_kwargs", None)
    given = row.keywords("policy_kwargs", text, _POLICY_KWARGS[row.algorithm])
    if row.is_on_policy:
        if "Cnn" in name and given.keys() - {"n_lstm"}:
            raise row.refusal("policy_kwargs", text, f"{name} ignored them; remove them")
        if isinstance(layers := given.pop("layers", None), list | tuple):
            towers = [{"pi": layers, "vf": layers}]
            given.setdefault("net_arch", [*layers, "lstm"] if "Lstm" in name else towers)
        elif layers is not None:
            raise row.refusal("policy_kwargs", text, "give layers as a list, such as [64, 64]")
    for setting, value in given.items():
        row.set(setting, value, "policy_kwargs")


def _normalize(row: _Row, is_atari: bool) -> None:
    """train.py used `VecNormalize` only with the on-policy agents, and not on Atari."""
    if not row.is_on_policy and row.left.pop("n_envs", 1) != 1:
        log.warning("%s is ignored, as the zoo's train.py ignored it", row.where("n_envs"))
    if not (value := row.left.pop("normalize", None)):
        return
    if is_atari or not row.is_on_policy:
        log.warning("%s is ignored, as the zoo's train.py ignored it", row.where("normalize"))
        return
    given = {} if value is True else row.keywords("normalize", value, _VEC_NORMALIZE)
    # It has a discount of its own, whatever the agent's.
    if (gamma := given.pop("gamma", 0.99)) != row.settings["gamma"]:
        given["norm_reward_gamma"] = gamma
    for setting, its_value in ({"norm_obs": True, "norm_reward": True} | given).items():
        row.set(setting, its_value, "normalize")


def _frame_stack(row: _Row) -> None:
    if (frames := row.left.pop("frame_stack", None)) in (None, 1):
        return
    if not row.is_on_policy:
        remedy = "only ppo and a2c stack as the zoo did; for our way, give --set frame_stack=none"
        raise row.refusal("frame_stack", frames, f"{remedy} --set settings.frame_stack=N")
    row.set("frame_stack", frames, "frame_stack")
    row.settings["blank_history"] = True


def _literal(node: ast.expr) -> Any:
    """As `ast.literal_eval`, and also `dict(key=...)`, and `tf.nn.relu` as "relu"."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]):
            return {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {ast.literal_eval(key or node): _literal(value) for key, value in pairs}
        case ast.List():
            return list(map(_literal, node.elts))
        case ast.Attribute() if ast.unparse(node.value) in ("tf", "tf.nn"):
            return node.attr
    return ast.literal_eval(node)
