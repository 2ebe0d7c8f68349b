"""Choosing a GPU, falling back from it, and tuning it, as the command shows them."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from bench.gpu_check.layers import read_times

RANDOM = np.random.default_rng(0)
INPUTS = {"x": RANDOM.uniform(-1, 1, (1, 16, 6, 6)).astype(np.float32)}
WEIGHTS = {"w": (16, 16, 3, 3), "b": (16,), "m": (6, 24), "p": (16, 16, 1, 1)}


def save(folder, body):
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 20]> g (float[1,16,6,6] x) => (float y) {{ {body} }}'
    )
    for name in sorted(WEIGHTS.keys() & {name for node in model.graph.node for name in node.input}):
        shape = WEIGHTS[name]
        values = RANDOM.uniform(-0.2, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assert_right(gpu, model, *arguments):
    expected = onnxruntime.InferenceSession(model).run(None, INPUTS)[0]
    np.testing.assert_allclose(gpu.run(model, INPUTS, *arguments)["y"], expected, atol=1e-5)


@pytest.fixture
def layers(tmp_path):
    return save(tmp_path, "c = Conv<pads = [1,1,1,1]>(x, w, b) r = Relu(c) y = MatMul(r, m)")


def test_a_node_without_a_kernel_runs_on_the_cpu_unless_that_is_forbidden(simulated_gpu, tmp_path):
    model = save(tmp_path, "r = Relu(x) a = Asinh(r) y = Neg(a)")
    assert_right(simulated_gpu, model)
    assert "(Asinh) has no kernel on cuda:0" in simulated_gpu("bench", model).stderr
    plan = simulated_gpu.json("inspect", model, "--plan")
    assert [step["op"] for step in plan["steps"] if step["device"] == "cpu"] == ["Asinh"]
    assert plan["host_syncs"] == 1
    assert "Asinh" in simulated_gpu("bench", model, "--strict-device", status=2).stderr


def test_devices_go_by_number(simulated_gpu, layers):
    command = type(simulated_gpu)(simulated_gpu.command)
    assert "simulated cuda:1" in command("bench", layers, "--device", "cuda:1").stderr
    assert "simulated cuda:0" in command("bench", layers).stderr
    assert "numbered 0 to 1" in command("bench", layers, "--device", "cuda:2", status=3).stderr


def test_without_a_gpu_cuda_fails_and_auto_takes_the_cpu(simulated_gpu, layers, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_DEVICES", "0")
    assert "GPU" in simulated_gpu("bench", layers, status=3).stderr
    assert "cpu" in type(simulated_gpu)(simulated_gpu.command)("bench", layers).stderr


def test_too_little_device_memory(simulated_gpu, layers, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_MEMORY", "4096")
    assert "out of memory on the GPU" in simulated_gpu("bench", layers, status=3).stderr


def test_tuned_choices_are_kept_and_not_timed_again(simulated_gpu, layers, tmp_path, cudnn_plans):
    cache = tmp_path / "cache" / "tuning"
    cache.parent.mkdir()
    flags = ("--precision", "fp32", "--tuning-cache", cache)
    assert_right(simulated_gpu, layers, *flags, "--tune")
    assert len(cudnn_plans()) > 1
    assert list(cache.parent.iterdir()) == [cache]
    kept = cache.read_bytes()
    for again in (("--tune",), ()):
        assert_right(simulated_gpu, layers, *flags, *again)
        assert len(cudnn_plans()) == 1
        assert cache.read_bytes() == kept


def test_verbose_tuning_gives_the_time_of_one_call_of_each_candidate(simulated_gpu, product):
    tuning = ("inspect", product, "--plan", "--tune")
    assert not read_times(simulated_gpu(*tuning).stderr)
    times = read_times(simulated_gpu(*tuning, "--verbose").stderr)
    layer = "MatMul from float32[1,16,6,6] to float32[1,16,6,24]"
    assert list(times) == [layer]
    # The simulator's made-up times, in tests/gpu_sim/libraries/algorithms.c.
    found = [float(times[layer]["cublaslt"][rank]) for rank in range(3)]
    assert found == pytest.approx([4000, 2000, 7000], abs=100)


def test_tuning_without_compiled_fusions_leaves_pointwise_layers_with_cublaslt(
    simulated_gpu, tmp_path
):
    model = save(tmp_path, "c = Conv(x, p, b) s = Sigmoid(c) y = Mul(c, s)")
    tuning = ("inspect", model, "--plan", "--tune", "--verbose", "--precision", "fp16")
    [(layer, everything)] = read_times(simulated_gpu(*tuning).stderr).items()
    assert layer.startswith("Conv 1x1 stride 1") and layer.endswith("with bias SiLU")
    assert "compiled" in everything
    quick = read_times(simulated_gpu(*tuning, "--disable", "compiled-fusions").stderr)
    assert list(quick[layer]) == ["cublaslt"]


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[:-40],
    "one bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "too long": lambda data: data + b"\0",
}
# What the first release wrote for `layers` on a simulated H100.
FIRST_FORMAT = bytes.fromhex(
    "74657263656c2074756e696e6720310a e26197aca22ac0aad7617902f070c4fa"
    "809b7a261be0f13efedabd054822ad11"
    "87337e2caa843bf6f841747334cc40ff 0000000000000000"
    "117600d69ff3567f537ffb5a13f90385 0000000000000000"
)


def entries_of(cache):
    """Each is 16 bytes for the card and versions, 16 for the layer, and 8 for the choice."""
    data = cache.read_bytes()
    return {data[at : at + 40] for at in range(32, len(data), 40)}


def planning(model, cache):
    return "inspect", model, "--plan", "--tuning-cache", cache


@pytest.fixture
def product(tmp_path):
    """A model that is quick to tune."""
    return save(tmp_path, "y = MatMul(x, m)")


def test_a_damaged_cache_is_rebuilt(simulated_gpu, product, tmp_path):
    run = planning(product, cache := tmp_path / "tuning")
    simulated_gpu(*run, "--tune")
    sound = cache.read_bytes()
    for name, damage in DAMAGE.items():
        cache.write_bytes(damage(sound))
        assert "is damaged" in simulated_gpu(*run).stderr, name
        assert cache.read_bytes() == damage(sound)
        assert ("will be rebuilt" in simulated_gpu(*run, "--tune").stderr) == (name != "empty")
        assert cache.read_bytes() == sound


def test_tuning_replaces_only_a_tuning_cache(simulated_gpu, product, tmp_path):
    run = planning(product, file := tmp_path / "precious")
    for content in (
        product.read_bytes(),
        b"t",
        b"tercel tuning notes\n",
        b"tercel tuning 3\nlater",
    ):
        file.write_bytes(content)
        assert "will not replace it" in simulated_gpu(*run, "--tune", status=2).stderr
        assert "warning: the tuning cache" in simulated_gpu(*run).stderr
        assert file.read_bytes() == content


def test_a_cache_keeps_its_link_and_its_permissions(simulated_gpu, product, tmp_path, monkeypatch):
    cache, link = tmp_path / "tuning", tmp_path / "link"
    link.symlink_to(cache.name)
    simulated_gpu(*planning(product, link), "--tune")
    cache.chmod(0o640)
    monkeypatch.setenv("TERCEL_SIM_ARCH", "80")
    assert "another card" in simulated_gpu(*planning(product, link), "--tune").stderr
    assert link.is_symlink() and len(entries_of(cache)) == 2
    assert cache.stat().st_mode & 0o777 == 0o640


def test_cards_and_versions_that_tune_at_once_keep_all_their_choices(simulated_gpu, tmp_path):
    rows = range(1, 7)
    slices = "".join(f"x{n} = Slice(x, zero, n{n}, two) y{n} = MatMul(x{n}, m) " for n in rows)
    constants = "".join(f"n{n} = Constant<value_ints = [{n}]>() " for n in rows)
    model = save(
        tmp_path,
        "zero = Constant<value_ints = [0]>() two = Constant<value_ints = [2]>()"
        f"{constants} {slices} y = Concat<axis = 2>({', '.join(f'y{n}' for n in rows)})",
    )
    line = [*simulated_gpu.command, *planning(model, cache := tmp_path / "tuning"), "--device=cuda"]
    settings = [{"TERCEL_SIM_ARCH": card} for card in ("75", "80", "89", "90", "120")]
    settings += [{"TERCEL_SIM_CUBLAS_VERSION": "130800"}]
    writers = [subprocess.Popen([*line, "--tune"], env=os.environ | one) for one in settings]
    assert [writer.wait() for writer in writers] == [0] * len(settings)
    assert len(entries_of(cache)) == len(settings) * len(rows)
    for one in settings:
        done = subprocess.run(line, env=os.environ | one, capture_output=True, check=True)
        assert b"tuning cache" not in done.stderr


def test_a_cache_of_the_first_format_is_used_and_kept(simulated_gpu, layers, tmp_path, monkeypatch):
    run = planning(layers, cache := tmp_path / "tuning")
    identity, choices = FIRST_FORMAT[16:32], (FIRST_FORMAT[48:72], FIRST_FORMAT[72:])
    cache.write_bytes(FIRST_FORMAT)
    monkeypatch.setenv("TERCEL_SIM_ARCH", "80")
    assert "another card" in simulated_gpu(*run, "--tune").stderr
    old = {identity + choice for choice in choices}
    assert old < entries_of(cache)
    # The checksum leaves out the identity, so the same file can be made this card's.
    (ours,) = {entry[:16] for entry in entries_of(cache) - old}
    cache.write_bytes(FIRST_FORMAT.replace(identity, ours))
    assert "tuning cache" not in simulated_gpu(*run, "--tune").stderr
    assert cache.read_bytes() == FIRST_FORMAT.replace(identity, ours)


def test_a_cache_that_cannot_be_written_is_an_error(simulated_gpu, layers, tmp_path):
    for path, complaint in ((tmp_path / "no" / "folder", "cannot write"), (tmp_path, "regular")):
        done = simulated_gpu("bench", layers, "--tune", "--tuning-cache", path, status=2)
        assert complaint in done.stderr


def test_int8_on_turing_can_write_into_a_concat(simulated_gpu, tmp_path, monkeypatch, cudnn_plans):
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 20]>
        g (int8[1,16,24,24] x) => (int8[1,32,23,23] y) <float s = {0.0625}, int8 z = {0}> {
            a = DequantizeLinear(x, s, z)
            v = DequantizeLinear(w, s, z)
            c = Conv<pads = [1,1,1,1]>(a, v)
            q = QuantizeLinear(c, s, z)
            d = DequantizeLinear(q, s, z)
            both = Concat<axis = 1>(d, a)
            pooled = MaxPool<kernel_shape = [2,2]>(both)
            y = QuantizeLinear(pooled, s, z)
        }"""
    )
    weights = RANDOM.integers(-2, 3, (16, 16, 3, 3), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, path := tmp_path / "model.onnx")
    inputs = {"x": RANDOM.integers(-128, 128, (1, 16, 24, 24), np.int8)}
    monkeypatch.setenv("TERCEL_SIM_ARCH", "75")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, inputs)
    np.testing.assert_array_equal(simulated_gpu.run(path, inputs)["y"], expected)
    assert [plan["tensor_cores"] for plan in cudnn_plans()] == [True]
