"""Upstream's GPU command line: python scripts/es.py CONFIG [OPTIONS OF rlrepro train]."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # also when run as a file
    from scripts.launch import train

    sys.exit(train("es", sys.argv[1:]))
