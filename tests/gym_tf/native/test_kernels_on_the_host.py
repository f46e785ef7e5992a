"""The CUDA source itself, from TensorFlow's op down to each thread, without a GPU."""

import os
import subprocess
from contextlib import closing

import numpy as np
import pytest
from host_kernels import FLAGS, HOST, HostKernels

from rlrepro.gym_tf.native import ops
from rlrepro.gym_tf.native.build import SOURCES, find_compiler
from rlrepro.system.processes import Workers

pytestmark = pytest.mark.slow


def test_the_standalone_program_passes_with_every_access_checked(tmp_path):
    """It holds the ragged shapes. Its timings mean nothing here, but their code runs."""
    sanitisers = ["-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all"]
    for arguments in (
        [*sanitisers, "-x", "c++", SOURCES / "layers/cuda/bench.cu", "-ldl", "-o", "bench"],
        ["-shared", "-fPIC", HOST / "cublas.cc", "-o", "libcublas.so"],
    ):
        subprocess.run([*find_compiler(), *FLAGS, *arguments], cwd=tmp_path, check=True)
    variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "ASAN_OPTIONS": "detect_leaks=0"}
    command = [tmp_path / "bench", "1", "1"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "197 ragged shapes give the bits of the plain loops" in done.stdout
    assert done.stdout.count("times ours") == 4


@pytest.fixture(scope="module")
def on_host():
    with closing(Workers(HostKernels, [()])) as process:

        def call(*arguments):
            process.submit(0, *arguments)
            return process.result(0)

        yield call


def test_the_kernels_pass_the_check_that_a_gpu_must_pass(on_host):
    before = on_host("launches")
    on_host("check")
    assert on_host("launches") >= before + 34


@pytest.mark.parametrize(
    ("name", "x", "bank", "attributes"),
    [
        ("indexed_conv", (84, 84, 4), (8, 8, 4, 16), (4, True)),
        ("indexed_conv", (21, 21, 32), (4, 4, 32, 64), (2, True)),
        ("indexed_conv", (9, 14, 3), (3, 3, 3, 5), (2, False)),
        ("indexed_conv", (2, 2, 4), (3, 3, 4, 4), (1, False)),
        ("indexed_matmul", (3872,), (3872, 256), ()),
        ("indexed_matmul", (512,), (512, 18), ()),
        ("indexed_matmul", (11,), (11, 16), ()),
        ("indexed_matmul", (67, 161), (161, 33), ()),
        *(("activate", (5, 37), (3, 37), (a,)) for a in ("linear", "relu", "tanh", "elu", "lrelu")),
    ],
    ids=str,
)
def test_the_gpus_ops_give_the_bits_of_the_cpus(on_host, name, x, bank, attributes):
    rng = np.random.default_rng(0)
    inputs = np.maximum(rng.standard_normal((2, *x), np.float32), 0)
    arguments = inputs, rng.standard_normal((3, *bank), np.float32), np.int32([2, 0]), *attributes
    assert np.array_equal(on_host("run", name, *arguments), getattr(ops, name)(*arguments))


def test_an_index_outside_the_bank_is_refused_before_any_launch(on_host):
    before, ones = on_host("launches"), np.ones((1, 3, 3), np.float32)
    for name, attributes in [("indexed_matmul", ()), ("activate", ("relu",))]:
        assert "outside the bank" in on_host("run", name, ones, ones, np.int32([1]), *attributes)
    assert on_host("launches") == before
