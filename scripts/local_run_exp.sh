#!/usr/bin/env bash
# Upstream's CPU command line: local_run_exp.sh ALGO CONFIG [OPTIONS OF rlrepro train].
# Its users source it, so the work is done in a subshell that leaves theirs alone.
(
    scripts=$(dirname "${BASH_SOURCE[0]:-$0}")
    python="$scripts/../.venv/bin/python"
    [ -x "$python" ] || python=python3
    exec "$python" "$scripts/launch.py" "$@"
)
