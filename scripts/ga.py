"""Upstream's GPU command line: python scripts/ga.py CONFIG [OPTIONS OF rlrepro train]."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # also when run as a file
    from scripts.launch import train

    sys.exit(train(None, sys.argv[1:]))  # the file says whether it is the GA or random search
