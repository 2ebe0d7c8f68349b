"""Each engine in strict float32, with its best settings for the latency of one request.

An engine's function imports its libraries, which is not timed, and returns a loader. The loader
takes a file to the point where it can run, and returns the function that runs it.
"""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Run = Callable[[], list[Array]]
Loader = Callable[[str, Feed, int], Run]
Engines = Mapping[str, Callable[[], Loader]]


def tercel() -> Loader:
    import tercel as engine
    from tercel._context import Context

    def load(path: str, feed: Feed, threads: int) -> Run:
        session = engine.InferenceSession(path, device="cpu", threads=threads)
        # The package leaves planning and packing to the first run, but they belong to loading.
        session._contexts.call(Context.prepare, feed)
        return lambda: session.run(None, feed)

    return load


def onnxruntime() -> Loader:
    import onnxruntime as engine

    def load(path: str, feed: Feed, threads: int) -> Run:
        options = engine.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = engine.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, feed)

    return load


def openvino() -> Loader:
    import openvino as engine

    core = engine.Core()
    core.get_versions("CPU")  # Opens the plugin's library.

    def load(path: str, feed: Feed, threads: int) -> Run:
        model = core.read_model(path)
        if any(port.partial_shape.is_dynamic for port in model.inputs):
            model.reshape({name: list(array.shape) for name, array in feed.items()})
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda: list(request.infer(feed, share_inputs=True, share_outputs=True).values())

    return load


def ncnn() -> Loader:
    import ncnn as engine

    def load(path: str, feed: Feed, threads: int) -> Run:
        net = engine.Net()
        net.opt.num_threads = threads
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.opt.use_bf16_packed = net.opt.use_bf16_storage = False
        if net.load_param(path) or net.load_model(path.removesuffix("param") + "bin"):
            raise RuntimeError("it cannot load the converted graph")
        inputs = [engine.Mat(array, batch_index=0).clone() for array in feed.values()]
        outputs = [f"out{index}" for index in range(len(net.output_names()))]

        def run() -> list[Array]:
            with net.create_extractor() as extractor:
                for index, tensor in enumerate(inputs):
                    extractor.input(f"in{index}", tensor)
                results = [extractor.extract(name) for name in outputs]
            if any(status for status, _ in results):
                raise RuntimeError("it cannot run the converted graph")
            return [tensor.numpy(batch_index=0) for _, tensor in results]

        return run

    return load


ENGINES = {engine.__name__: engine for engine in (tercel, onnxruntime, openvino, ncnn)}
TITLES = {"tercel": "Tercel", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ncnn": "ncnn"}
