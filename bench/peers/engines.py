"""Each engine as it comes, and in strict float32 with its best settings for one request. Either way
it is told how many threads to use. Tercel comes in `fast`, as a detector does.

An engine's function imports its libraries, which is not timed, and returns a loader. The loader
takes a file to the point where it can run, and returns the function that runs it.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Run = Callable[[], list[Array]]
Loader = Callable[[str, Feed, int], Run]
Engines = Mapping[str, Callable[[], Loader]]

DEFAULTS, FLOAT32 = "defaults", "float32"
MODES = {DEFAULTS: "with their defaults", FLOAT32: "in float32"}


def tercel(strict: bool, **options: Any) -> Loader:
    import tercel as engine
    from tercel._context import Context

    def load(path: str, feed: Feed, threads: int) -> Run:
        session = engine.InferenceSession(
            path, device="cpu", threads=threads, precision="fp32" if strict else "fast", **options
        )
        # The package leaves planning and packing to the first run, but they belong to loading.
        session._loaded.contexts.call(Context.prepare, feed)
        return lambda: session.run(None, feed)

    return load


def onnxruntime(strict: bool) -> Loader:
    import onnxruntime as engine

    def load(path: str, feed: Feed, threads: int) -> Run:
        options = engine.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        if strict:
            options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = engine.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, feed)

    return load


def openvino(strict: bool, hint: str = "LATENCY") -> Loader:
    import openvino as engine

    core = engine.Core()
    core.get_versions("CPU")  # Opens the plugin's library.

    def load(path: str, feed: Feed, threads: int) -> Run:
        model = core.read_model(path)
        if any(port.partial_shape.is_dynamic for port in model.inputs):
            model.reshape({name: list(array.shape) for name, array in feed.items()})
        settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": hint}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if strict else {}
        compiled = core.compile_model(model, "CPU", settings)
        idle = [compiled.create_infer_request()]

        def run() -> list[Array]:
            try:
                request = idle.pop()
            except IndexError:  # Each caller needs its own.
                request = compiled.create_infer_request()
            outputs = request.infer(feed, share_inputs=True, share_outputs=True)
            idle.append(request)
            return list(outputs.values())

        return run

    return load


def ncnn(strict: bool) -> Loader:
    import ncnn as engine

    def load(path: str, feed: Feed, threads: int) -> Run:
        net = engine.Net()
        net.opt.num_threads = threads
        if strict:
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


def key_of(engine: str, mode: str) -> str:
    return f"{engine}:{mode}"


ENGINES = {
    key_of(engine.__name__, mode): partial(engine, mode == FLOAT32)
    for engine in (tercel, onnxruntime, openvino, ncnn)
    for mode in MODES
}
TITLES = {"tercel": "Tercel", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ncnn": "ncnn"}
