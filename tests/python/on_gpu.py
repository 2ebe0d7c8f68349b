"""The package on a CUDA device. test_gpu.py runs this on the simulated one; on a real one, name
this file to pytest."""

import contextlib
import sys
import types
from ctypes import byref, c_uint64, c_void_p

import numpy as np
import pytest
from PIL import Image

from bench.scoreboard.suite import import_tercel
from tests.conformance.common import assert_same, floats, from_text, one_node, tercel
from tests.python.matching import pair_up
from tests.python.processes import DEMO

dlpack = import_tercel("bench.gpu_check.dlpack")
framework = import_tercel("bench.gpu_check.framework")

DOUBLE = from_text("g (float[?,?] x) => (float[?,?] y) { y = Add (x, x) }")
X = floats(300, 100)


@pytest.fixture
def double():
    return tercel.InferenceSession(DOUBLE, providers=["CUDAExecutionProvider"])


def test_the_gpu_is_found(double):
    assert double.device == tercel.InferenceSession(DOUBLE).device == "cuda:0"
    assert double.get_providers() == tercel.get_available_providers()
    backend = import_tercel("tercel.backend")
    assert backend.supports_device("CUDA")
    assert_same(backend.run_model(DOUBLE, X, "CUDA")[0], 2 * X)


def test_arrays_in_and_out(double):
    assert_same([double.run(None, {"x": n * X})[0] for n in (1, 2, 4)], [2 * X, 4 * X, 8 * X])


@pytest.mark.parametrize("x", [X, floats(0, 3)])
def test_tensors_stay_on_the_device_between_runs(double, x):
    [twice] = double.run_dlpack(None, {"x": x})
    [four_times] = double.run_dlpack(None, {"x": twice})
    assert (four_times.__dlpack_device__(), four_times.shape) == ((2, 0), x.shape)
    double.run(None, {"x": four_times}, out={"y": twice})
    assert_same(double.run(None, {"x": twice}), [16 * x])


def test_the_producer_is_told_which_stream_must_wait(double):
    [tensor], streams = double.run_dlpack(None, {"x": X}), []

    class Producer:
        __dlpack_device__ = tensor.__dlpack_device__

        def __dlpack__(self, stream):
            streams.append(stream)
            return tensor.__dlpack__()

    double.run(None, {"x": Producer()})
    assert len(streams) == 1 and streams[0] > 2  # the first three name default streams


def test_a_tensor_on_another_device_is_refused(double):
    feed = {"x": double.run_dlpack(None, {"x": X})[0]}
    with pytest.raises(ValueError, match="lies on cuda:0, but the session runs on the CPU"):
        tercel.InferenceSession(DOUBLE, device="cpu").run(None, feed)
    with pytest.raises((BufferError, RuntimeError)):
        np.from_dlpack(feed["x"])


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("check", dlpack.CHECKS)
def test_work_is_ordered_with_another_frameworks(check, index):
    if not import_tercel("tercel.backend").supports_device(f"CUDA:{index}"):
        pytest.skip("there is one GPU")
    check(framework.Gpu(index))


def test_pytorch_is_told_of_the_device_in_its_own_way(double, monkeypatch):
    """It remembers a current device that has no context yet, and does not ask CUDA."""
    remembered = [7]

    class Tensor(framework.Tensor):
        def __dlpack__(self, stream):
            if remembered[-1] != self.gpu.index:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return super().__dlpack__(stream)

    @contextlib.contextmanager
    def device(index):
        remembered.append(index)
        yield
        remembered.pop()

    torch = types.SimpleNamespace(Tensor=Tensor, cuda=types.SimpleNamespace(device=device))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert_same(double.run(None, {"x": Tensor(**vars(framework.Gpu(0).tensor(X)))}), [2 * X])
    assert remembered == [7]


def test_a_kept_output_holds_its_own_bytes_only():
    graph = "g (float[?,?] x) => (float[1,1] y) { s = Softmax (x) y = ReduceMax (s) }"
    session = tercel.InferenceSession(from_text(graph), device="cuda")
    kept = session.run_dlpack(None, {"x": X})
    before = session.device_memory.held
    kept += [session.run_dlpack(None, {"x": n * X})[0] for n in range(2, 10)]
    assert session.device_memory.held - before < X.nbytes / 10
    gpu = framework.Gpu(0)
    del session
    for n, tensor in enumerate(kept, 1):
        powers = np.exp(n * X.astype(float))
        expected = (powers / powers.sum(1, keepdims=True)).max()
        np.testing.assert_allclose(gpu.from_dlpack(tensor, 1).read(), [[expected]], 1e-5)


def test_outputs_that_are_dropped_are_used_again(double):
    gpu, addresses = framework.Gpu(0), set()
    kept = [double.run_dlpack(None, {"x": X}) for _ in range(20)]
    most = double.device_memory.held
    del kept
    assert double.device_memory.held <= most - 10 * X.nbytes
    most = double.device_memory.held
    for _ in range(10):
        tensor = gpu.from_dlpack(double.run_dlpack(None, {"x": X})[0], 1)
        addresses.add(tensor.address.value)
    assert len(addresses) < 10 and double.device_memory.held == most


def test_an_output_does_not_share_memory_with_an_input():
    session = tercel.InferenceSession(from_text("g (float[?,?] x) => (float[?,?] x) {}"))
    gpu = framework.Gpu(0)
    x = gpu.tensor(X)
    [y] = session.run_dlpack(None, {"x": x})
    gpu.queue_copy(x, gpu.tensor(-X))
    assert_same(gpu.from_dlpack(y, 1).read(), X)


CUDA, TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"
A, B = floats(32, 64), floats(64, 32, seed=1)
PRODUCT, FEED = one_node("MatMul", [A, B], constants=[1])


@pytest.mark.parametrize(
    ("arguments", "precision"),
    [
        ({"providers": [(CUDA, {"use_tf32": 0})]}, "fp32"),
        ({"providers": [(CUDA, {"use_tf32": False})], "device": "cuda"}, "fp32"),
        ({"providers": [CUDA], "provider_options": [{"use_tf32": "0"}]}, "fp32"),
        ({"providers": [TENSORRT, (CUDA, {"use_tf32": "false"})]}, "fp32"),
        ({"providers": [(CUDA, {"use_tf32": "1", "gpu_mem_limit": 2**64 - 1})]}, "tf32"),
        ({"providers": [(CUDA, {"use_tf32": 0})], "precision": "fp16"}, "fp16"),
        ({"providers": [(TENSORRT, {"trt_fp16_enable": True}), (CUDA, {"use_tf32": 0})]}, "fp16"),
        ({"providers": [(TENSORRT, {"trt_fp16_enable": "False", "trt_dla_core": 0})]}, "tf32"),
        ({"providers": [(CUDA, {"enable_cuda_graph": 0, "prefer_nhwc": 1})]}, "tf32"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_provider_options_choose_the_precision(arguments, precision):
    [y] = tercel.InferenceSession(PRODUCT, **arguments).run(None, FEED)
    [same] = tercel.InferenceSession(PRODUCT, device="cuda", precision=precision).run(None, FEED)
    np.testing.assert_array_equal(y, same)
    assert (abs(y - A.astype(float) @ B).max() < 1e-4) == (precision == "fp32")


def test_the_memory_limit_holds_beside_other_limits():
    providers = [(CUDA, {"gpu_mem_limit": str(3 * X.nbytes)})]
    session = tercel.InferenceSession(DOUBLE, providers=providers, limits={"rank": 4})
    assert_same(session.run(None, {"x": X}), [2 * X])
    with pytest.raises(tercel.LimitExceeded):
        session.run(None, {"x": np.tile(X, 2)})


def test_a_run_inside_the_callers_capture():
    gpu, graph, ready = framework.Gpu(0), c_void_p(), c_void_p()
    stream = gpu.new_stream()
    session = tercel.InferenceSession(DOUBLE, device="cuda", stream=stream)
    x, y = gpu.tensor(0 * X, stream), gpu.tensor(0 * X, stream)
    session.run(None, {"x": x}, out={"y": y})
    gpu.call("cuStreamBeginCapture_v2", c_void_p(stream), 0)
    session.run(None, {"x": x}, out={"y": y})
    gpu.call("cuStreamEndCapture", c_void_p(stream), byref(graph))
    gpu.call("cuGraphInstantiateWithFlags", byref(ready), graph, c_uint64(0))
    gpu.queue_copy(x, gpu.tensor(X))
    gpu.call("cuGraphLaunch", ready, c_void_p(stream))
    gpu.call("cuCtxSynchronize")
    assert_same(y.read(), 2 * X)


def test_a_bad_index_in_the_callers_graph_fails_no_later_run():
    gpu, graph, ready = framework.Gpu(0), c_void_p(), c_void_p()
    stream = gpu.new_stream()
    model = from_text(
        "g (float[4] x, float[1] at) => (float[1] y) { i = Cast<to = 6>(at) y = Gather(x, i) }"
    )
    session = tercel.InferenceSession(model, device="cuda", stream=stream)
    x, good, bad = floats(4), np.float32([2]), np.float32([9])
    feed = {"x": gpu.tensor(x, stream), "at": gpu.tensor(good, stream)}
    out = {"y": gpu.tensor(good, stream)}
    session.run(None, feed, out=out)
    gpu.call("cuStreamBeginCapture_v2", c_void_p(stream), 0)
    session.run(None, feed, out=out)
    gpu.call("cuStreamEndCapture", c_void_p(stream), byref(graph))
    gpu.call("cuGraphInstantiateWithFlags", byref(ready), graph, c_uint64(0))
    gpu.queue_copy(feed["at"], gpu.tensor(bad))
    gpu.call("cuGraphLaunch", ready, c_void_p(stream))
    gpu.call("cuCtxSynchronize")
    assert_same(session.run(None, {"x": x, "at": good}), [x[2:3]])
    with pytest.raises(tercel.InvalidModel, match="index 9"):
        session.check_graph_launches()
    session.check_graph_launches()


def test_a_buffer_takes_only_an_output_that_is_there_and_fits(double):
    library, buffer = import_tercel("tercel._native").library, c_void_p()
    on_cpu = tercel.InferenceSession(DOUBLE, device="cpu")
    with pytest.raises(tercel.InvalidArgument, match="needs a GPU"):
        library.tercel_buffer_create(on_cpu._model.handle, 8, buffer)
    library.tercel_buffer_create(double._model.handle, X.nbytes - 1, buffer)
    other = tercel.InferenceSession(DOUBLE, device="cuda")
    for run, message in [
        (double.run, "no output 0 in device memory"),
        (double.run_dlpack, f"needs {X.nbytes} bytes"),
        (other.run_dlpack, "another model"),
    ]:
        run(None, {"x": X})
        context = run.__self__._loaded.contexts.take()
        with pytest.raises(tercel.InvalidArgument, match=message):
            library.tercel_context_copy_output(context._handle, 0, buffer)
    library.tercel_buffer_free(buffer)


def test_an_output_that_is_dropped_during_a_later_run(double, monkeypatch):
    """As by another thread, too late for that run to follow the consumer's work."""
    gpu, library = framework.Gpu(0), import_tercel("tercel._native").library
    clone, earlier = gpu.tensor(0 * X), double.run_dlpack(None, {"x": X})

    def run_then_consume(handle, run=library.tercel_context_run):
        run(handle)
        gpu.queue_copy(clone, gpu.from_dlpack(earlier.pop(), framework.DEFAULT_STREAM))

    monkeypatch.setattr(library, "tercel_context_run", run_then_consume)
    double.run_dlpack(None, {"x": -X})
    assert_same(clone.read(), 2 * X)


def test_a_target_may_be_an_input():
    square = floats(48, 48)
    model, _ = one_node("Transpose", [square])
    x = framework.Gpu(0).tensor(square)
    tercel.InferenceSession(model, device="cuda").run(None, {"x0": x}, out={"y0": x})
    assert_same(x.read(), square.T)


SCENE = np.array(Image.open(DEMO.with_name("scene.png")).convert("RGB"))[300:660, :480]


class DeviceArray:
    """A uint8 array on the GPU, and `view` of it, with NumPy's strides."""

    def __init__(self, array, view=lambda array: array):
        whole = np.ascontiguousarray(array)
        self._tensor = framework.Gpu(0).tensor(whole.reshape(-1).view(np.float32))
        memory = import_tercel("tercel._types").view_bytes(self._tensor.address.value, whole.size)
        self._view = view(memory.reshape(whole.shape))
        self.shape, self.streams = self._view.shape, []
        self.__dlpack_device__ = self._tensor.__dlpack_device__

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule = self._view.__dlpack__()
        import_tercel("tercel._dlpack")._contents(capsule)[0].device_type = 2
        return capsule


@pytest.fixture(scope="module")
def detector():
    return tercel.Detector(DEMO, device="cuda", precision="fp32")


@pytest.fixture(scope="module")
def on_the_cpu():
    return tercel.Detector(DEMO, device="cpu")(SCENE)


def test_a_detector_reads_frames_where_they_lie(detector, on_the_cpu):
    padded = np.pad(SCENE, [(0, 0), (4, 0), (0, 0)])
    pitched = DeviceArray(padded, lambda array: array[:, 4:])
    blank, last = detector(DeviceArray(np.stack([0 * SCENE, SCENE])))
    for result in (last, *detector([pitched, SCENE])):
        assert len(pair_up(vars(result), vars(on_the_cpu), (480, 360)))
    assert not len(blank)
    assert len(pitched.streams) == 1 and pitched.streams[0] > 2


def test_frames_that_a_detector_refuses(detector):
    with pytest.raises(tercel.InvalidArgument, match="row of a picture on a GPU"):
        detector(DeviceArray(SCENE, lambda array: array[:, ::2]))
    with pytest.raises(tercel.InvalidArgument, match="but the detector runs on the CPU"):
        tercel.Detector(DEMO, device="cpu")(DeviceArray(SCENE))


def test_crops_stay_on_the_gpu_in_memory_of_their_own(detector, on_the_cpu):
    result, how = detector(DeviceArray(SCENE)), {"dtype": np.float32, "boxes": on_the_cpu.boxes}
    crops = result.crops(8, **how)
    assert result.crops(8, dtype=np.float32, boxes=[[0, 0, 9, 9]]).address != crops.address
    assert result.crops(8, boxes=[]).shape == (0, 8, 8, 3)
    del result
    assert_same(framework.Gpu(0).from_dlpack(crops, 1).read(), on_the_cpu.crops(8, **how))
    assert isinstance(detector(SCENE).crops(8), np.ndarray)
