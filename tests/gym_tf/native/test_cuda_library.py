"""Building, loading and trusting the CUDA library. None of this needs a GPU."""

import os
import re
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from batched_cases import broadcast_for, make_task, plain, ragged_jobs

from rlrepro import gym_tensorflow
from rlrepro.core.algorithm import Context
from rlrepro.errors import RunError
from rlrepro.gym_tf.native import cuda, cuda_memory, ops
from rlrepro.gym_tf.native.build import SOURCES, BuildError
from rlrepro.gym_tf.native.cuda_check import check_kernels
from rlrepro.neuroevolution.evaluators.gpu import evaluator as batched
from rlrepro.neuroevolution.evaluators.select import make_evaluator
from rlrepro.system.runtime import tf

pytestmark = pytest.mark.slow

STAND_IN = "/device:CPU:0"


@pytest.fixture
def nvcc():
    if not (found := cuda.find_nvcc()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no nvcc")
    return found


@pytest.fixture
def no_gpu():
    if tf.config.list_physical_devices("GPU"):
        pytest.skip("this machine has a GPU")


def test_the_library_loads_and_registers_its_kernels(nvcc):
    from tensorflow.python.framework import kernels

    assert cuda.kernel_status() == (
        "checked" if tf.config.list_physical_devices("GPU") else "compiled"
    )
    for op in ("RlreproIndexedMatmul", "RlreproIndexedConv", "RlreproActivate"):
        registered = kernels.get_registered_kernels_for_op(op).kernel
        [kernel] = [k for k in registered if k.device_type == "GPU"]
        assert kernel.host_memory_arg == ["index"]


@pytest.mark.parametrize("gpus", [[], ["a GPU"]])
def test_upstreams_op_loads_the_kernels_where_a_gpu_is_visible(native, monkeypatch, gpus):
    loads = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr(cuda, "load_kernels", lambda: loads.append("a GPU"))
    assert gym_tensorflow.ops.indexed_matmul([[[2.0]]], [[[3.0]]], [0]).numpy().item() == 6
    assert loads == gpus


def test_no_cuda_symbol_is_left_to_bind_to_tensorflows_stubs(nvcc):
    def cuda_symbols(*flags):
        table = subprocess.check_output(["nm", *flags, cuda.load_kernels()], text=True)
        return set(re.findall(r" (_*cu(?:da)?[A-Z]\w*)", table))

    # An exported one could be overridden by a stub just as well as an imported one.
    assert cuda_symbols("--dynamic") == set()
    assert {"cudaLaunchKernel", "__cudaRegisterFatBinary"} <= cuda_symbols("--defined-only")


def test_the_standalone_program_needs_only_nvcc_and_spills_no_register(nvcc, tmp_path):
    program = tmp_path / "cuda_bench"
    flags = [*cuda.NVCC_FLAGS, "-arch=sm_80", "--resource-usage", "-ldl"]
    command = [nvcc, f"-I{SOURCES}", SOURCES / "layers/cuda/bench.cu", *flags, "-o", program]
    usage = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", usage)) == {"0"}
    done = subprocess.run([program, "0"], capture_output=True, text=True)
    if tf.config.list_physical_devices("GPU"):
        assert done.returncode == 0, done.stdout + done.stderr
        assert "ragged shapes give the bits" in done.stdout
    else:
        assert (done.returncode, done.stdout) == (2, "")
        assert done.stderr.startswith("CUDA: ")


def test_without_nvcc_the_kernel_is_absent(no_gpu, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert (cuda.kernel_status(), caplog.text) == ("absent", "")


def test_a_machine_with_only_a_driver_finds_the_nvcc_of_the_gpu_extra(tmp_path, monkeypatch):
    wheel = tmp_path / "nvidia" / "cu13" / "bin" / "nvcc"
    wheel.parent.mkdir(parents=True)
    wheel.touch(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.setattr(cuda, "_SYSTEM_NVCC", str(tmp_path / "absent"))
    assert cuda.find_nvcc() == str(wheel)


def test_a_gpu_on_which_the_check_does_not_pass_is_not_checked(nvcc, no_gpu, monkeypatch, caplog):
    cuda.load_kernels()
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["in this process only"])
    assert cuda.kernel_status() == "compiled"
    assert "TensorFlow sees no GPU" in caplog.text


def test_device_gpu_without_one_is_refused(no_gpu, refusal, tmp_path, monkeypatch):
    monkeypatch.setattr("rlrepro.system.runtime._device", "cpu")  # so that it is put back
    line = refusal("train", "ga/cartpole-quick", "--out", tmp_path / "run", "--device", "gpu")
    assert "sees no GPU" in line
    assert not (tmp_path / "run").exists()


@pytest.fixture
def cpu_as_gpu(monkeypatch):
    real = tf.config.list_logical_devices
    stand_in = [SimpleNamespace(name=STAND_IN)]
    monkeypatch.setattr(
        tf.config,
        "list_logical_devices",
        lambda kind=None: stand_in if kind == "GPU" else real(kind),
    )
    monkeypatch.setattr(batched, "free_bytes", lambda device: 8e9)


def test_device_gpu_gets_the_batched_evaluator(nvcc, cpu_as_gpu):
    task = make_task("FrozenLake-v1", "LinearClassifier")
    jobs, broadcast = ragged_jobs(task, [None]), broadcast_for(task)
    with closing(make_evaluator(Context(task.policy_spec.env, device="gpu"), task)) as evaluator:
        assert isinstance(evaluator, batched.BatchedEvaluator)
        lengths = [outcome.length for outcome in evaluator.evaluate(jobs, broadcast)]
    assert lengths == [outcome.length for outcome in plain(task, jobs, broadcast)]


def test_a_wrong_kernel_stops_the_run_and_names_the_ways_on(nvcc, cpu_as_gpu, monkeypatch):
    right = ops.indexed_conv
    monkeypatch.setattr(ops, "indexed_conv", lambda x, w, index, *a: right(x, w, 2 - index, *a))
    with pytest.raises(RunError, match=r"indexed_conv .* differs from its plain twin.*=portable"):
        cuda.trusted_gpus()


def test_a_kernel_whose_bits_depend_on_the_batch_fails_the_check(monkeypatch):
    right = ops.activate
    monkeypatch.setattr(ops, "activate", lambda x, *a: right(x, *a) + 1e-6 * len(x))
    with pytest.raises(RunError, match="changes with its batch"):
        check_kernels(STAND_IN)


def test_an_op_that_was_moved_to_the_cpu_fails_the_check(no_gpu):
    with pytest.raises(RunError, match=r"ran on .*CPU:0, not on /device:GPU:0"):
        check_kernels("/device:GPU:0")


def test_each_gpu_gets_machine_code_and_a_newer_one_gets_ptx():
    assert cuda.architecture_flags([86, 86, 120], known=[90, 75, 86]) == [
        "-gencode=arch=compute_86,code=sm_86",
        "-gencode=arch=compute_90,code=compute_90",
    ]
    with pytest.raises(BuildError, match=r"compute capability 7.0; set CUDA_HOME to CUDA 12"):
        cuda.architecture_flags([70], known=[75])


def test_free_memory_is_read_through_the_drivers_own_prototypes(nvcc, tmp_path, monkeypatch):
    (tmp_path / "driver.c").write_text("""
        #include <cuda.h>
        static size_t current;
        CUresult cuInit(unsigned flags) { return flags; }
        CUresult cuDeviceGet(CUdevice* d, int n) { return *d = n + 7, n > 1 ? 101 : 0; }
        CUresult cuDevicePrimaryCtxRetain(CUcontext* c, CUdevice d) {
          return *c = (CUcontext)((size_t)d << 32), 0;
        }
        CUresult cuCtxPushCurrent(CUcontext c) { return current = (size_t)c, 0; }
        CUresult cuMemGetInfo(size_t* free, size_t* total) { return *free = current, 0; }
        CUresult cuCtxPopCurrent(CUcontext* c) { return current = 0; }
        CUresult cuDevicePrimaryCtxRelease(CUdevice d) { return 0; }
    """)
    flags = ["-shared", "-Xcompiler=-fPIC", "-cudart=none"]
    subprocess.run([nvcc, *flags, "driver.c", "-o", "driver.so"], cwd=tmp_path, check=True)
    monkeypatch.setattr(cuda_memory, "_DRIVER", str(tmp_path / "driver.so"))
    assert cuda_memory.driver_free_bytes(1) == 8 << 32
    with pytest.raises(RunError, match="GPU 2: cuDeviceGet failed with CUDA error 101"):
        cuda_memory.driver_free_bytes(2)
