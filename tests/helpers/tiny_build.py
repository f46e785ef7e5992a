"""Builds a one-file library as the ops are built, with a stand-in for TensorFlow's flags."""

import sys
from pathlib import Path
from types import SimpleNamespace

from rlrepro.gym_tf.native import build


def tensorflow(version="2.22.0"):
    flags = SimpleNamespace(get_link_flags=list, get_compile_flags=list)
    return SimpleNamespace(
        sysconfig=flags, __version__=version, version=SimpleNamespace(GIT_VERSION="")
    )


def build_tiny(*flags):
    unit = build.Unit("tiny.cc", (*build.find_compiler(), "-fPIC", *flags))
    return build.build_library("tiny", [unit])


if __name__ == "__main__":
    build.SOURCES, build.tf = Path(sys.argv[1]), tensorflow()
    print(build_tiny())
