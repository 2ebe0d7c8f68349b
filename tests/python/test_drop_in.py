"""The parts of ONNX Runtime's interface that its clients use, against ONNX Runtime itself."""

import ctypes
import logging
import queue

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

from tests.conformance.common import assert_same, floats, from_text, one_node, tercel
from tests.python.processes import python

CPU = ["CPUExecutionProvider"]
SCALED = from_text("""
g (float[n,3] x, float k) => (float[n,3] y, int64[1,?] where) <float k = {2}> {
    y = Mul (x, k)
    flat = Reshape (y, minus)
    minus = Constant <value = int64[1] {-1}> ()
    where = NonZero (flat)
}""")
X = floats(2, 3)


def like_onnxruntime(program):
    """`program` takes either module, and gives a list of what it saw."""
    ours, theirs = program(tercel), program(onnxruntime)
    for one, other in zip(ours, theirs, strict=True):
        if isinstance(other, np.ndarray):
            assert_same(one, other)
        else:
            assert one == other


def ports(listed):
    return [(port.name, port.type, port.shape) for port in listed]


def test_options_have_the_same_defaults():
    def program(ort):
        for options in ort.SessionOptions(), ort.RunOptions():
            names = [
                name for name in dir(getattr(onnxruntime, type(options).__name__)) if name[0] != "_"
            ]
            values = [getattr(options, name, print) for name in names]
            yield [getattr(value, "name", value) for value in values if not callable(value)]

    like_onnxruntime(program)


def test_options_that_cannot_matter_are_accepted():
    def program(ort):
        options, run_options = ort.SessionOptions(), ort.RunOptions()
        options.execution_mode, options.inter_op_num_threads = ort.ExecutionMode.ORT_PARALLEL, 2
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_LAYOUT
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("n", 2)
        run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "")
        session = ort.InferenceSession(
            SCALED, options, CPU, enable_fallback=0, disabled_optimizers=[]
        )
        session.disable_fallback()
        yield session.get_session_options().get_session_config_entry(
            "session.intra_op.allow_spinning"
        )
        yield from (session.get_provider_options(), session._providers, session._provider_options)
        yield from (session._model_path, ports(session.get_inputs()), session.end_profiling())
        yield from session.run(None, {"x": X}, run_options)

    like_onnxruntime(program)


def test_metadata_and_inferred_outputs():
    model = onnx.load_from_string(
        from_text("""g (float[n,3,8,8] x) => (float[?,?,?,?] y, float[a,b] z) {
            y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
            z = Flatten (y) }""")
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.producer_name, model.domain, model.doc_string, model.model_version = "p", "d", "about", 7
    model.graph.doc_string = "a graph"
    model.metadata_props.add(key="k", value="v")

    def program(ort):
        session = ort.InferenceSession(model.SerializeToString(), providers=CPU)
        yield from (ports(session.get_outputs())[0], session.get_outputs()[1].shape[1])
        names = (name for name in dir(onnxruntime.ModelMetadata) if name[0] != "_")
        yield from (getattr(session.get_modelmeta(), name) for name in names)

    like_onnxruntime(program)


@pytest.mark.parametrize(
    ("key", "labels"), [("int64", "int64s = [4, 5]"), ("string", 'strings = ["a", "b"]')]
)
def test_the_type_of_zip_map(key, labels):
    node = f"y = ai.onnx.ml.ZipMap <classlabels_{labels}> (x)"
    graph = f"g (float[1,2] x) => (seq(map({key},float)) y) {{ {node} }}"
    model = from_text(graph, imports='"ai.onnx.ml": 1')
    like_onnxruntime(lambda ort: ports(ort.InferenceSession(model, providers=CPU).get_outputs()))


def test_an_input_with_a_default_may_be_fed_or_not():
    def program(ort):
        session = ort.InferenceSession(SCALED, providers=CPU)
        yield from (ports(session.get_inputs()), ports(session.get_overridable_initializers()))
        for more in {}, {"k": np.array(5, np.float32)}, {"k": np.array(0, np.float32)}, {}:
            yield from session.run(None, {"x": X} | more)

    like_onnxruntime(program)


def test_a_file_that_has_changed_is_not_loaded_in_place_of_the_first(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(SCALED)
    monkeypatch.chdir(tmp_path)
    session = tercel.InferenceSession("m.onnx", providers=CPU)
    monkeypatch.chdir("/")
    session.set_providers(CPU)
    (tmp_path / "m.onnx").write_bytes(one_node("Neg", [X])[0])
    with pytest.raises(tercel.FileError, match="has changed"):
        session.run(None, {"x": X, "k": np.array(5, np.float32)})
    assert_same(session.run(["y"], {"x": X}), [2 * X])


def test_io_binding():
    def program(ort):
        session, x, y = ort.InferenceSession(SCALED, providers=CPU), X.copy(), np.empty_like(X)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("where")
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        x += 1
        session.run_with_iobinding(binding)
        yield from (y.copy(), *binding.copy_outputs_to_cpu())
        yield binding.get_outputs()[1].data_ptr() == y.ctypes.data
        binding.clear_binding_outputs()
        binding.bind_ortvalue_input("k", ort.OrtValue.ortvalue_from_numpy(np.array(3, np.float32)))
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
        binding.bind_ortvalue_output(
            "y", value := ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
        )
        binding.synchronize_inputs()
        session.run_with_iobinding(binding, ort.RunOptions())
        yield from (value.numpy(), len(binding.get_outputs()))

    like_onnxruntime(program)


def test_a_bad_binding_is_explained():
    session = tercel.InferenceSession(SCALED, providers=CPU)
    binding, small = session.io_binding(), np.zeros(6, np.float32)
    binding.bind_cpu_input("x", X)
    for call, message in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: binding.bind_cpu_input("z", X), "no input 'z'"),
        (lambda: binding.bind_output("z"), "no output 'z'"),
        (lambda: binding.bind_output("y", "dml"), "'cpu' or 'cuda'"),
        (lambda: binding.bind_output("y", buffer_ptr=8), "needs element_type and shape"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [2, 3], 0), "null"),
    ]:
        with pytest.raises(tercel.capi.onnxruntime_pybind11_state.InvalidArgument, match=message):
            call()
    binding.bind_output("y", "cpu", 0, np.float32, [1, 3], small.ctypes.data)
    with pytest.raises(tercel.InvalidArgument, match="'y'"):
        session.run_with_iobinding(binding)
    assert not small[3:].any()


def test_ort_values():
    def program(ort):
        value = ort.OrtValue.ortvalue_from_numpy(x := X.copy())
        value.update_inplace(-X)
        yield from (x, value.shape(), value.data_type(), value.element_type(), value.device_name())
        yield from (value.is_tensor(), value.has_value(), value.tensor_size_in_bytes())
        session = ort.InferenceSession(SCALED, providers=CPU)
        yield from session.run(None, {"x": value})
        [y] = session.run_with_ort_values(["y"], {"x": ort.OrtValue.from_dlpack(x)})
        yield np.from_dlpack(y)

    like_onnxruntime(program)


def test_run_async():
    session, answers = tercel.InferenceSession(SCALED, providers=CPU), queue.SimpleQueue()
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "first")
    assert_same(answers.get(timeout=60)[0], [2 * X])
    session.run_async(["y"], {}, lambda *answer: answers.put(answer), "second")
    assert answers.get(timeout=60) == ([], "second", "input 'x': it is missing")


def test_exceptions_and_logging():
    with pytest.raises(tercel.capi.onnxruntime_pybind11_state.InvalidProtobuf):
        tercel.InferenceSession(SCALED[:40], providers=CPU)
    with pytest.raises(tercel.capi.onnxruntime_pybind11_state.NoSuchFile):
        tercel.InferenceSession("absent.onnx", providers=CPU)
    with pytest.raises(tercel.DeviceError):
        tercel.InferenceSession(
            SCALED,
            None,
            ["CUDAExecutionProvider"],
            [{"device_id": "GPU.99"}],
            enable_fallback=False,
        )
    tercel.set_default_logger_severity(3)
    assert logging.getLogger("tercel").level == logging.ERROR
    logging.getLogger("tercel").setLevel(logging.NOTSET)


def test_a_program_and_its_children_run_unmodified(tmp_path):
    (tmp_path / "app.py").write_text("""
import importlib.metadata, subprocess, sys
import onnxruntime.backend
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
print(onnxruntime.InferenceSession.__module__, Fail.__name__, sys.argv[1:], __name__, flush=True)
assert importlib.metadata.version("onnxruntime-gpu") == onnxruntime.__version__
sys.exit(subprocess.run([sys.executable, __file__]).returncode + 7 if sys.argv[1:] else 0)
""")
    done = python("-m", "tercel.as_onnxruntime", tmp_path / "app.py", "--flag", status=7)
    assert done.stdout.splitlines() == [
        f"tercel._session TercelError {arguments} __main__" for arguments in (["--flag"], [])
    ]


class Foreign:
    """An array as another framework would hand it over."""

    def __init__(self, value):
        self.__dlpack__, self.__dlpack_device__ = value.__dlpack__, value.__dlpack_device__


def test_dlpack_versions_copies_and_read_only_tensors():
    session, frozen = tercel.InferenceSession(SCALED, providers=CPU), X.copy()
    frozen.flags.writeable = False
    [y] = session.run_dlpack(["y"], {"x": Foreign(frozen)})
    assert "dltensor_versioned" in repr(y.__dlpack__(max_version=(1, 0)))
    assert '"dltensor"' in repr(y.__dlpack__())
    shared, copied = np.from_dlpack(y), np.from_dlpack(y, copy=True)
    assert shared.flags.writeable and shared.ctypes.data == y.address != copied.ctypes.data
    assert_same(copied, 2 * X)
    with pytest.raises(ValueError, match="writable"):
        session.run(["y"], {"x": X}, out={"y": Foreign(frozen)})
    assert not np.from_dlpack(tercel.OrtValue.from_dlpack(frozen)).flags.writeable
    assert_same(session.run(["y"], {"x": Foreign(X[::-1, ::-1])}), [2 * X[::-1, ::-1]])


@pytest.mark.parametrize(
    ("name", "code"), [("float8_e4m3fn", 10), ("float8_e5m2", 12), ("bfloat16", 4)]
)
def test_dlpack_types_that_numpy_lacks(name, code):
    x = X.astype(getattr(ml_dtypes, name))
    session = tercel.InferenceSession(one_node("Identity", [x])[0], providers=CPU)
    [y] = session.run_dlpack(None, {"x0": x})
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = read(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule := y.__dlpack__(), b"dltensor"
    )
    assert capsule and ctypes.string_at(address + 20, 2) == bytes([code, 8 * x.itemsize])
    assert session.run(None, {"x0": Foreign(y)})[0].tobytes() == x.tobytes()
