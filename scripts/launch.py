"""What upstream's training command lines share: python scripts/launch.py ALGO CONFIG."""

import sys
from datetime import datetime
from pathlib import Path

from rlrepro.cli.main import BAD_INPUT, run


def train(algo: str | None, arguments: list[str]) -> int:
    """`arguments` are CONFIG and any options of `rlrepro train`, whose --out replaces ours."""
    config = arguments[0] if arguments else "none"
    out = f"runs/{Path(config).stem}-{datetime.now():%Y%m%d-%H%M%S}"
    return run(["train", *(["--algo", algo] if algo else []), "--out", out, *arguments])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        print("usage: local_run_exp.sh ALGO CONFIG [OPTIONS OF rlrepro train]", file=sys.stderr)
        sys.exit(BAD_INPUT)
    sys.exit(train(sys.argv[1], sys.argv[2:]))
