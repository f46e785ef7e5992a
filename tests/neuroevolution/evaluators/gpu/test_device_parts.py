"""The bank and the preprocessing against their plain twins, and where their ops could run."""

from contextlib import closing

import numpy as np
import pytest
from batched_cases import CPU, broadcast_for, every_kind_of_candidate, make_task

from rlrepro.core.network.indexed import forward
from rlrepro.core.policy import Policy
from rlrepro.gym_tf.atari.preprocessing import RECIPES, preprocess
from rlrepro.gym_tf.atari_settings import AtariSettings
from rlrepro.gym_tf.spec import EnvConfig
from rlrepro.neuroevolution.evaluators.gpu import frames
from rlrepro.neuroevolution.evaluators.gpu.bank import Bank
from rlrepro.neuroevolution.evaluators.gpu.group import Group
from rlrepro.system.runtime import tf

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("init", ["fan_in", "column_norm"])
def test_the_bank_decodes_every_kind_of_candidate_to_the_hosts_bits(init):
    task = make_task("Acrobot-v1", "SimpleClassifier", init=init, hidden=(70, 5))
    candidates, broadcast = every_kind_of_candidate(task), broadcast_for(task)
    slots = np.random.default_rng(0).permutation(len(candidates))
    bank = Bank(task, task.decoder(), CPU, len(slots))
    bank.load(slots, candidates, broadcast)
    for slot, candidate in zip(slots, candidates, strict=True):
        parts = [[np.ravel(kernels[slot]), affines[slot, 2]] for kernels, affines in bank.weights]
        theta = np.concatenate(tf.nest.flatten(parts))
        assert np.array_equal(theta, task.decoder().weights(candidate, broadcast.vector))


def test_loading_a_slot_does_not_copy_the_bank():
    task = make_task("CartPole-v1", "SimpleClassifier")
    bank = Bank(task, task.decoder(), CPU, 3)
    before = bank.weights[1][0]
    bank.load(np.array([1]), every_kind_of_candidate(task)[:1], broadcast_for(task))
    assert [bool(row.any()) for row in np.array(before)] == [False, True, False]


@pytest.mark.parametrize("model", ["ModelVirtualBN", "ESAtariPolicy"])
def test_batch_norm_on_the_device_gives_the_cpu_players_outputs(model):
    task = make_task("frostbite", model)
    candidates, broadcast = every_kind_of_candidate(task)[:2], broadcast_for(task)
    bank = Bank(task, decoder := task.decoder(), CPU, 2)
    bank.load(np.array([1, 0]), candidates, broadcast)
    x = np.random.default_rng(0).random((2, 84, 84, 4), np.float32)
    found = forward(task.genome_spec.architecture.layers, bank.weights, x, np.int32([1, 0]))
    for k, candidate in enumerate(candidates):
        theta = decoder.weights(candidate, broadcast.vector)
        assert np.array_equal(found[k], Policy(task.policy_spec, theta).outputs(x[k : k + 1])[0])


@pytest.mark.parametrize("preprocessing", RECIPES)
def test_preprocessing_in_a_graph_has_the_bits_of_numpys(preprocessing):
    rng = np.random.default_rng(0)
    palette = rng.integers(256, size=(256, 3), dtype=np.uint8)
    palette[0] = 255
    screens = rng.integers(256, size=(3, 2, 210, 160), dtype=np.uint8)
    screens[2] = 0  # white, where a sum that rounds upwards would leave the table of levels
    graph = tf.function(lambda s: frames.images(preprocessing, palette, s), autograph=False)
    expected = [preprocess(preprocessing, palette[pair]) for pair in screens]
    assert np.array_equal(graph(tf.constant(screens)), expected)


@pytest.mark.parametrize("preprocessing", RECIPES)
def test_a_new_episode_starts_a_new_stack(preprocessing):
    stacks = tf.constant([[[[1.0, 2, 3, 4]]]] * 2)
    image, first = tf.constant([[[5.0]]] * 2), tf.constant([False, True])
    found = (
        frames.pushed(AtariSettings(preprocessing=preprocessing), stacks, image, first)
        .numpy()
        .reshape(2, 4)
    )
    past = 0 if preprocessing in ("bilinear", "opencv_linear") else 5
    assert found.tolist() == [[2, 3, 4, 5], [past, past, past, 5]]


def ops_without_a_gpu_kernel(function):
    """TensorFlow's wheel lists its GPU kernels even where there is no GPU."""
    from tensorflow.python.framework import kernels

    def fits(kernel, op):
        on_the_host = any(result.dtype == tf.int32 for result in op.outputs)
        # Some "GPU" kernels are the CPU's, with their results in the host's memory.
        on_the_host |= any(result.name in kernel.host_memory_arg for result in op.op_def.output_arg)
        return (
            kernel.device_type in ("GPU", "DEFAULT")
            and not (on_the_host and op.type != "Const")
            and all(
                op.node_def.attr[rule.name].type in rule.allowed_values.list.type
                for rule in kernel.constraint
            )
        )

    return {
        f"{op.type} of {[tensor.dtype.name for tensor in op.inputs]}"
        for op in function.graph.get_operations()
        # Ours are in the CUDA library, and XLA compiles the functions that are called.
        if not op.type.startswith("Rlrepro") and "_XlaMustCompile" not in op.node_def.attr
        if op.type != "Placeholder"
        if not any(fits(k, op) for k in kernels.get_registered_kernels_for_op(op.type).kernel)
    }


@pytest.mark.parametrize(
    ("env", "model"),
    [
        (EnvConfig(id="frostbite", preprocessing="antialiased"), "ESAtariPolicy"),
        (EnvConfig(id="frostbite", preprocessing="area"), "Model"),
        ("maze", "SimpleClassifier"),
    ],
    ids=["antialiased", "area", "maze"],
)
def test_no_op_of_the_devices_graphs_would_fall_back_to_the_cpu(env, model):
    if not tf.test.is_built_with_cuda():
        pytest.skip("this TensorFlow has no GPU kernels")
    task = make_task(env, model)
    group = Group(task, task.decoder(), CPU, slots=2, cores=1)
    with closing(group.rollouts.env):
        assert ops_without_a_gpu_kernel(group.bank._load) == set()
        assert ops_without_a_gpu_kernel(group.rollouts.program) == set()


@pytest.mark.parametrize(
    ("work", "dtype", "named"),
    [
        (lambda x: tf.strings.as_string(x), "float32", "AsString of ['float32']"),
        (lambda x: tf.unstack(x), "int64", "Unpack of ['int64']"),
    ],
    ids=["no GPU kernel", "one that works in the host's memory"],
)
def test_an_op_that_would_run_on_the_cpu_is_noticed(work, dtype, named):
    function = tf.function(work, autograph=False).get_concrete_function(tf.TensorSpec([2], dtype))
    assert named in ops_without_a_gpu_kernel(function)
