"""InferenceSession as its users meet it."""

import contextlib
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

from bench.scoreboard.suite import import_tercel
from tests.conformance.common import assert_same, floats, from_text, one_node, tercel, text

ADD = from_text("""
g (float[batch,3] a, float[?,3] b) => (float[batch,3] sum, float[batch,3] negated) {
    sum = Add (a, b)
    negated = Neg (a)
}""")
ENDLESS = from_text("""
g (int64 n) => (int64 total) {
    total = Loop (n, "", n) <body = body (int64 i, bool go, int64 t) => (bool still, int64 u) {
        still = Identity (go)
        u = Neg (t)
    }>
}""")
FOREVER = {"n": np.array(2**62)}
NO_LIMIT = {"loop_trips": 2**62}


def session(model=ADD, **options):
    return tercel.InferenceSession(model, **{"device": "cpu", "threads": 1} | options)


@pytest.fixture
def add():
    return session()


@pytest.mark.parametrize("rows", [2, 5000, 20000])
def test_repeated_runs_give_new_arrays_for_each_feed(add, rows):
    rng, results = np.random.default_rng(0), []
    for turn in range(12):
        a, b = rng.random((2, rows + (turn == 6), 6), np.float32)[..., :: 1 + turn % 2][..., :3]
        a, b = (a.copy(), b.copy()) if turn % 3 else (a, b)
        feed = {"a": a, "b": b.tolist() if turn == 9 else b}
        results.append((add.run(["negated", "sum"], feed), -a, a + b))
    for (negated, total), want_negated, want_total in results:
        assert np.array_equal(negated, want_negated) and np.array_equal(total, want_total)
        assert total.flags.writeable


def test_repeated_runs_still_check_their_inputs_and_follow_their_outputs():
    model = from_text("g (float[4] x) => (int64[1,?] y) { y = NonZero (x) }")
    found = session(model)
    for count in (1, 1, 1, 3, 0, 2):
        x = np.float32(np.arange(4) < count)
        assert found.run(None, {"x": x})[0].tolist() == [list(range(count))]
    for feed in ({"x": np.float64(x)}, {"x": x[:3]}, {}):
        with pytest.raises(tercel.TercelError, match="input 'x'"):
            found.run(None, feed)


def script_for(runtime, path):
    """Written for ONNX Runtime."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    loaded = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    ports = [(p.name, p.type, p.shape) for p in (*loaded.get_inputs(), *loaded.get_outputs())]
    results = loaded.run(["negated", "sum"], {"a": floats(2, 3), "b": [[1, 2, 3]]})
    return (ports, loaded.get_providers(), loaded.get_modelmeta().custom_metadata_map), results


def test_a_script_switches_by_its_import(tmp_path):
    model = onnx.load_from_string(ADD)
    onnx.helper.set_model_props(model, {"names": "{0: 'é'}", "empty": ""})
    onnx.save(model, tmp_path / "model.onnx")
    ours, theirs = (script_for(module, tmp_path / "model.onnx") for module in (tercel, onnxruntime))
    assert ours[0] == theirs[0]
    assert_same(ours[1], theirs[1])


def test_a_provider_that_is_missing_gives_way_to_the_next():
    providers = [("CUDAExecutionProvider", {"device_id": 999}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        assert tercel.InferenceSession(ADD, providers=providers).device == "cpu"
    with pytest.raises(tercel.DeviceError, match="cuda:999"):
        session(device="cuda:999")


@pytest.mark.parametrize(
    "settings",
    [{"use_tf32": "off"}, {"gpu_mem_limit": "2GB"}, {"gpu_mem_limit": -1}, {"device_id": 0.5}],
    ids=str,
)
def test_a_provider_option_that_cannot_be_read_is_named(settings):
    with pytest.raises(tercel.InvalidArgument, match=f"{next(iter(settings))} must be"):
        session(providers=[("CUDAExecutionProvider", settings)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"use_tf_32": 0}, "no option 'use_tf_32'"),
        ({"trt_bf16_enable": 1}, "trt_bf16_enable has no effect"),
        ({"trt_int8_enable": 1, "trt_int8_calibration_table_name": "t"}, "table is not read"),
    ],
)
def test_a_provider_option_that_is_not_followed_is_named(settings, message):
    with pytest.warns(UserWarning, match=message):
        session(providers=[("TensorrtExecutionProvider", settings)])


@pytest.mark.parametrize(
    "a",
    [
        floats(3, 4).T,
        floats(8, 6)[::-2, ::2],
        np.broadcast_to(floats(3), (4, 3)),
        floats(4, 3).astype(">f4"),
        np.frombuffer(b"\0" + floats(12).tobytes(), np.float32, offset=1).reshape(4, 3),
        floats(0, 3),
    ],
    ids=["transposed", "strided", "broadcast", "big-endian", "unaligned", "empty"],
)
def test_any_layout_is_taken(add, a):
    np.testing.assert_array_equal(add.run(["sum"], {"a": a, "b": a})[0], a + a)


@pytest.mark.parametrize(
    "dtype", [bool, np.uint64, np.float16, np.complex64, ml_dtypes.bfloat16, ml_dtypes.int4]
)
def test_types_survive_the_trip(dtype):
    x = np.array([[-3, 0, 1]]).astype(dtype)
    model, feed = one_node("Transpose", [x])
    [y] = session(model).run(None, feed)
    assert (y.dtype, y.tolist()) == (x.dtype, x.T.tolist())


def test_strings_come_in_any_form():
    loaded = session(one_node("Identity", [text("", "")])[0])
    for words in (["é", ""], np.array(["é", ""]), np.array(["é".encode(), b""])):
        assert_same(loaded.run(None, {"x0": words}), [text("é", "")])
    with pytest.raises(tercel.InvalidArgument, match=r"input 'x0': .* must hold text, not int"):
        loaded.run(None, {"x0": text("a", 1)})


def test_an_optional_input_is_not_left_over_from_the_last_run():
    graph = "g (optional(float[1]) x) => (bool y) { y = OptionalHasElement (x) }"
    loaded = session(from_text(graph))
    feeds = [{"x": floats(1)}, {}, {"x": floats(1)}, {"x": None}]
    assert [bool(loaded.run(None, feed)[0]) for feed in feeds] == [True, False, True, False]


def test_large_outputs_are_written_in_place_and_stay_valid(add):
    inputs = [floats(20_000, 3, seed=seed) for seed in range(4)]
    results = [add.run(["sum"], {"a": a, "b": a})[0] for a in inputs]
    assert_same(results, [a + a for a in inputs])
    assert not any(result.flags.owndata for result in results[1:])  # views of what was bound


def test_an_output_may_outgrow_its_last_size():
    model, _ = one_node("Compress", [floats(40_000), np.ones(40_000, bool)])
    loaded, x = session(model), floats(40_000)
    for threshold in (0, 0, -1, 1, -9):
        assert_same(loaded.run(None, {"x0": x, "x1": x > threshold}), [x[x > threshold]])


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_runs_once_whatever_becomes_of_a_buffer(monkeypatch, fails):
    model, _ = one_node("Compress", [floats(40_000), np.ones(40_000, bool)])
    loaded, x = session(model), floats(40_000)
    loaded.run(None, {"x0": x, "x1": x > 0})
    library, runs = import_tercel("tercel._native").library, []

    def counted(handle, run=library.tercel_context_run):
        runs.append(run(handle))
        if fails:
            raise tercel.InvalidModel("the data is wrong")

    monkeypatch.setattr(library, "tercel_context_run", counted)
    with pytest.raises(tercel.InvalidModel) if fails else contextlib.nullcontext():
        assert_same(loaded.run(None, {"x0": x, "x1": x > -9}), [x])
    assert len(runs) == 1


@pytest.mark.parametrize("shift", [0, 1, -1])
def test_a_target_may_overlap_an_input(shift):
    memory = floats(66, 64)
    x, target = memory[1:65], memory[1 + shift : 65 + shift]
    model, _ = one_node("MatMul", [x, x])
    expected = x @ x
    session(model).run(None, {"x0": x, "x1": x}, out={"y0": target})
    assert_same(target, expected, atol=1e-4)


def test_targets_that_overlap_each_other_are_refused(add):
    a, memory = floats(2, 3), floats(3, 3)
    with pytest.raises(tercel.InvalidArgument, match="overlap"):
        add.run(None, {"a": a, "b": a}, out={"sum": memory[:2], "negated": memory[1:]})


def test_outputs_go_to_the_callers_arrays(add):
    a, target = floats(2, 3), np.zeros((2, 3), np.float32)
    assert add.run(None, {"a": a, "b": a}, out={"sum": target})[0] is target
    add.run(None, {"a": -a, "b": -a})
    assert_same(target, a + a)
    for wrong, message in [(target.T, "contiguous"), (floats(3, 2), r"float32\[2, 3\], but")]:
        with pytest.raises(tercel.InvalidArgument, match=message):
            add.run(None, {"a": a, "b": a}, out={"sum": wrong})


class Foreign:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_in_and_out_on_the_host():
    loaded, a = session(), floats(2, 3)
    feed = {"a": Foreign(a), "b": Foreign(a.T.copy().T)}
    first = np.from_dlpack(loaded.run_dlpack(["sum"], feed)[0])
    second = loaded.run_dlpack(["negated"], feed | {"a": -a})[0]
    assert_same(loaded.run(["sum"], {"a": second, "b": second}), [a + a])
    del loaded
    gc.collect()
    assert_same(first, a + a)


def test_inputs_are_not_copied():
    x = floats(1_000_000)
    loaded = session(from_text("g (float[?] x) => (float[?] x) {}"))
    loaded.run(None, {"x": x}, out={"x": np.empty_like(x)})
    assert loaded.host_memory.peak < x.nbytes


def test_dlpack_outputs_hold_no_working_memory(add):
    inputs = [floats(2, 3, seed=seed) for seed in range(5)]
    add.run(None, {"a": inputs[0], "b": inputs[0]})
    before = add.host_memory.held
    kept = [add.run_dlpack(["sum"], {"a": a, "b": a})[0] for a in inputs]
    assert add.host_memory.held == before
    assert_same([np.from_dlpack(tensor) for tensor in kept], [a + a for a in inputs])


def test_many_threads_share_a_session(add):
    def work(seed):
        a = floats(1 + seed % 5, 3, seed=seed)
        assert_same(add.run(None, {"a": a, "b": a}), [a + a, -a])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(200)))


def test_another_thread_runs_meanwhile_and_can_terminate_the_run():
    loaded, options = session(ENDLESS, limits=NO_LIMIT), tercel.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    for _ in ("during the run", "before it"):
        with pytest.raises(tercel.Cancelled):
            loaded.run(None, FOREVER, options)
    options.terminate = False
    assert loaded.run(None, {"n": np.array(3)}, options)[0] == -3


def test_terminate_just_before_the_library_is_entered(add, monkeypatch):
    library, options = import_tercel("tercel._native").library, tercel.RunOptions()
    feed = {"a": floats(2, 3), "b": floats(2, 3)}

    def late(handle, run=library.tercel_context_run):
        options.terminate = True
        run(handle)

    monkeypatch.setattr(library, "tercel_context_run", late)
    with pytest.raises(tercel.Cancelled):
        add.run(None, feed, options)
    assert_same(add.run(["negated"], feed), [-feed["a"]])


@pytest.mark.parametrize("mapped", [False, True])
def test_external_data_is_mapped_only_on_request(tmp_path, mapped):
    table, rows = floats(1000, 64), np.array([3, 999])
    model, feed = one_node("Gather", [table, rows], constants=[0])
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(model), path, save_as_external_data=True, location="table")
    loaded = session(path, map_external_data=mapped)
    assert_same(loaded.run(None, feed), [table[rows]])
    assert (str(tmp_path / "table") in Path("/proc/self/maps").read_text()) == mapped


def test_time_limit():
    with pytest.raises(tercel.Cancelled):
        session(ENDLESS, limits=NO_LIMIT, time_limit_ms=5).run(None, FOREVER)


@pytest.mark.parametrize(
    ("names", "change", "error", "message"),
    [
        (["total"], {}, tercel.InvalidArgument, "no output 'total'; .* 'sum', 'negated'"),
        (None, {"c": 1}, tercel.InvalidArgument, "no input 'c'; .* 'a', 'b'"),
        (None, {"b": None}, tercel.InvalidArgument, "input 'b': it is missing"),
        (None, {"b": [[1], [2, 3]]}, tercel.InvalidArgument, "input 'b': it cannot be made"),
        (None, {"b": np.zeros((2, 3), "M8[s]")}, tercel.InvalidArgument, "no type for datetime"),
        (None, {"a": np.ones((2, 3))}, ValueError, "input 'a'.* float32, but is float64"),
        (None, {"a": floats(2, 4)}, ValueError, r"\[batch,3\], but is \[2,4\]"),
        (None, {"a": floats(5, 3)}, tercel.InvalidModel, r"\(Add\).* do not broadcast"),
    ],
)
def test_a_bad_run_is_explained_and_harms_nothing(add, names, change, error, message):
    a = floats(2, 3)
    with pytest.raises(error, match=message):
        add.run(names, {"a": a, "b": a} | change)
    assert_same(add.run(None, {"a": a, "b": a}), [a + a, -a])


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        ("missing.onnx", {}, OSError, "missing.onnx"),
        ("a\0b", {}, ValueError, "null character"),
        (b"nonsense", {}, tercel.InvalidModel, "model"),
        (one_node("Frobnicate", [floats(1)])[0], {}, NotImplementedError, "Frobnicate"),
        (ADD, {"device": "abacus"}, ValueError, "unknown device 'abacus'"),
        (ADD, {"threads": -1}, ValueError, "threads must be from 0"),
        (ADD, {"precision": "fp8"}, ValueError, "'fp8'"),
        (ADD, {"limits": {"size": 1}}, ValueError, "no limit 'size'"),
        (ADD, {"thread": 1}, TypeError, "'thread'"),
    ],
    ids=lambda value: "model" if isinstance(value, bytes) else None,
)
def test_a_bad_load_is_explained(model, options, error, message):
    with pytest.raises(error, match=message):
        session(model, **options)
