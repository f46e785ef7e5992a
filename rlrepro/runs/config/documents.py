"""Config files as people save them, read into dictionaries."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from rlrepro.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 16
_SAVED_POLICY = (".h5", ".pkl", ".zip")


def read_document(path: Path, max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    """TOML or JSON, as the file's suffix says."""
    language = path.suffix[1:].upper()
    if language not in ("TOML", "JSON"):
        policy = "; a saved policy is for `rlrepro evaluate`, or for the setting init_from"
        raise InputError(
            f"{path}: a config is a .toml or .json file, a run folder, or a name from "
            f"`rlrepro list`{policy if path.suffix.lower() in _SAVED_POLICY else ''}"
        )
    text = _read_text(path, max_bytes)
    try:
        is_json = language == "JSON"
        document = json.loads(text, object_pairs_hook=_unique) if is_json else tomllib.loads(text)
        _check_depth(document)
    except RecursionError:
        raise InputError(f"{path}: nested over {MAX_DEPTH} deep, which no config is") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid {language}: {_quoted(error, text)}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: a config is a table of keys; `rlrepro show` prints examples")
    return document


def parse_value(text: str) -> Any:
    """The VALUE of --set KEY=VALUE: TOML, JSON, or else the text itself."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text


def _read_text(path: Path, max_bytes: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a config file") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from error
    if len(text) > max_bytes:
        raise InputError(f"{path}: over {max_bytes:,} bytes, which no config is; check the path")
    return text


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"duplicate key '{key}' ({table[key]!r}, then {value!r}); keep one")
        table[key] = value
    return table


def _check_depth(node: Any, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            _check_depth(child, depth + 1)


def _quoted(error: ValueError, text: str) -> str:
    """The parser's complaint, with the line that it is about."""
    message = str(error).replace("Cannot overwrite a value", "duplicate key")
    lines = text.split("\n")
    if "end of document" in message:
        number = len(lines)
    elif found := re.search(r"line (\d+)", message):
        number = int(found[1])
    else:
        return message
    # A no-break space, as pasted from a web page, would look like the space that it is not.
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in lines[number - 1][:80])
    return f"{message}; mend the line `{line.strip()}`" if line else message
