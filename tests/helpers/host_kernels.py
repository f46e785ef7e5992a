"""A process whose indexed ops are the GPU's own, run on the host by cuda_on_host/."""

import ctypes
from hashlib import sha256

from rlrepro.gym_tf.native import ops
from rlrepro.gym_tf.native.backend import compiled_ops
from rlrepro.gym_tf.native.build import SOURCES, Unit, build_library, find_compiler, tensorflow_unit
from rlrepro.gym_tf.native.cuda_check import check_kernels
from rlrepro.system.runtime import tf
from support import HELPERS

HOST = HELPERS / "cuda_on_host"
FLAGS = ("-std=c++17", "-O1", "-ffp-contract=off", f"-I{HOST}", f"-I{SOURCES}")


class HostKernels:
    def __init__(self):
        compiled_ops()
        # The builder knows nothing of this header, and would keep a library made with an old one.
        version = f"-DRUNTIME={sha256((HOST / 'cuda_runtime.h').read_bytes()).hexdigest()}"
        ops_unit = tensorflow_unit(str(HOST / "host_ops.cc"))
        units = [
            Unit(ops_unit.source, (*ops_unit.command, "-O0")),  # TensorFlow's headers build sooner
            Unit(str(HOST / "host_kernels.cc"), (*find_compiler(), *FLAGS, "-fPIC", version)),
        ]
        path = str(build_library("cuda-on-host", units))
        tf.load_op_library(path)
        self._library = ctypes.CDLL(path)

    def launches(self):
        return self._library.launches()

    def check(self):
        check_kernels("/device:CPU:0")

    def run(self, name, *arguments):
        try:
            return getattr(ops, name)(*arguments).numpy()
        except tf.errors.InvalidArgumentError as error:
            return error.message
