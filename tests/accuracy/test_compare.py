"""`compare`, on faults that are put where the test knows them to be."""

import html.parser
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.accuracy.common import (
    DEMO,
    ODD_NAME,
    SCENE,
    compare,
    parse,
    peer_tensors,
    rename,
    saved,
    trained,
    wrong_nodes,
)
from tests.conformance.common import floats
from tests.plugin.test_plugin import compile_plugin

CHAIN = "g (float[4,5] x) => (y) { a = Neg(x) b = Exp(a) c = Sqrt(b) y = Sin(c) }"
X = floats(4, 5)


def middle(model, op):
    nodes = [node for node in model.graph.node if node.op_type == op]
    return nodes[len(nodes) // 2]


def against(folder, tensors):
    """With the keys that `run --output` would give them."""
    np.savez(folder / "saved.npz", **{k.replace("\x1b", "\\x1b"): v for k, v in tensors.items()})
    return "--against", folder / "saved.npz"


def test_the_demo_agrees_everywhere(device):
    found = compare(device, DEMO, SCENE, agrees=True)
    assert all(tensor["total"] and tensor["own"] for tensor in found["tensors"])
    assert len(found["tensors"]) == sum(len(node.output) for node in onnx.load(DEMO).graph.node)
    assert found["detections"]["matched"] == 10
    assert found["simulated"] == (device.name == "cuda")


def test_a_wrong_kernel_is_named_and_saved(simulated_gpu, tercel, test_data, tmp_path):
    model, feed = trained(test_data, "fastestdet")
    (faulty := middle(model, "Relu")).domain = "com.example"
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    plugin = "--plugin", compile_plugin(Path(__file__).with_name("forgetful_relu.c"), tmp_path)
    case, paths = tmp_path / "case", saved(tmp_path, model, **feed)
    found = compare(simulated_gpu, *paths, *plugin, "--save-case", case, agrees=False)
    assert wrong_nodes(found) == [found["culprit"]["node"]] == [faulty.name]
    assert sum(tensor["total"]["relative"] > 0.05 for tensor in found["tensors"]) > 50

    assert [node.name for node in onnx.load(case / "model.onnx").graph.node] == [faulty.name]
    simulated_gpu("verify", case, *plugin, status=1)
    tercel("verify", case, *plugin, "--device", "cpu")


def test_an_altered_node_in_onnx_runtime_is_named(tercel, test_data, tmp_path):
    model, feed = trained(test_data, "fastestdet")
    paths = saved(tmp_path, model, **feed)
    compare(tercel, *paths, *against(tmp_path, peer_tensors(model, feed)), agrees=True)

    altered = middle(model, "Conv")
    [weights] = (tensor for tensor in model.graph.initializer if tensor.name == altered.input[1])
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) * 1.01, weights.name))
    flags = against(tmp_path, peer_tensors(model, feed) | feed)
    found = compare(tercel, paths[0], *flags, "--save-case", tmp_path / "case", agrees=False)
    assert wrong_nodes(found) == [altered.name]
    onnx.checker.check_model(tmp_path / "case/model.onnx", full_check=True)


def test_an_nms_plugin_is_judged_by_its_detections(tercel, tmp_path):
    tercel("run", DEMO, SCENE, "--tensor", "all", "--output", tmp_path / "all.npz")
    flags = "--against", tmp_path / "all.npz", "--score-threshold", "0.994"
    found = compare(tercel, DEMO, SCENE, *flags, agrees=False)
    lost = (np.load(tmp_path / "all.npz")["detection_scores"][0, :10] < 0.994).sum()
    assert found["culprit"]["op"] == "EfficientNMS_TRT"
    assert f"its detections have {lost} missing and 0 extra" in found["findings"][1]


def test_a_quantized_layer_is_tried_on_its_integer_kernel(tercel, tmp_path):
    model = parse(
        """g (float[1,16,6,6] x) => (y) <float s = {0.05}, int8 zero = {0}> {
            q = QuantizeLinear(x, s, zero)
            real = DequantizeLinear(q, s, zero)
            weights = DequantizeLinear(w, s, zero)
            y = Conv(real, weights)
        }""",
        w=(floats(16, 16, 3, 3) * 20).astype(np.int8),
    )
    feed, case = {"x": floats(1, 16, 6, 6)}, tmp_path / "case"
    paths, tensors = saved(tmp_path, model, **feed), peer_tensors(model, feed)
    flags = against(tmp_path, tensors | {"y": -tensors["y"]})
    found = compare(tercel, *paths, *flags, "--save-case", case, agrees=False)
    assert (wrong_nodes(found), found["culprit"]["span"]) == (["Y"], 1)
    steps = tercel.json("inspect", case / "model.onnx", "--plan", "--device", "cpu")["steps"]
    assert "IntegerConv" in [step["op"] for step in steps]


def test_the_errors_are_those_of_numpy(tercel, tmp_path):
    other = -X.astype("d") + 0.01 * floats(4, 5, seed=1)
    flags = against(tmp_path, {"a": np.asfortranarray(other.astype(">f8"))})
    found = compare(tercel, *saved(tmp_path, parse(CHAIN), x=X), *flags, agrees=False)
    ours, worst = -X.astype("d"), np.abs(other + X).max()
    cosine = 1 - np.vdot(ours, other) / np.linalg.norm(ours) / np.linalg.norm(other)
    expected = {"absolute": worst, "relative": worst / np.abs(other).max(), "cosine": cosine}
    assert found["tensors"][0]["total"] == pytest.approx(expected, rel=1e-5)
    assert found["tensors"][1]["total"] is None


@pytest.mark.parametrize(
    ("flags", "agrees"), [("", False), ("--rtol 2e-3", True), ("--atol 1", True)]
)
def test_tolerances(tercel, tmp_path, flags, agrees):
    reference = against(tmp_path, {"a": -X * 1.001})
    compare(tercel, *saved(tmp_path, parse(CHAIN), x=X), *reference, *flags.split(), agrees=agrees)


def test_a_gap_in_the_saved_tensors_widens_the_blame(tercel, tmp_path):
    tensors = peer_tensors(parse(CHAIN.replace("Exp", "Cosh")), {"x": X})
    del tensors["b"]
    paths = saved(tmp_path, parse(CHAIN), x=X)
    found = compare(tercel, *paths, *against(tmp_path, tensors), agrees=False)
    assert (wrong_nodes(found), found["culprit"]["span"]) == (["C"], 2)
    assert "or one of 1 before it" in found["findings"][0]


def test_an_output_that_nothing_reads_is_not_held_against_its_node(tercel, tmp_path):
    paths = saved(tmp_path, parse("g (float[4,5] x) => (y) { y, mask = Dropout(x) }"), x=X)
    flags = against(tmp_path, {"y": X, "mask": np.zeros((4, 5), bool)})
    assert compare(tercel, *paths, *flags, agrees=True)["tensors"][1]["total"]["absolute"] == 1


def test_another_shape_is_wrong(tercel, tmp_path):
    paths = saved(tmp_path, parse(CHAIN), x=X)
    found = compare(tercel, *paths, *against(tmp_path, {"a": -X.T}), agrees=False)
    assert "Its 'a' is float32[4,5], but the reference's is float32[5,4]." in found["findings"]


def test_the_first_nan_is_reported_even_if_both_sides_have_it(tercel, tmp_path):
    found = compare(tercel, *saved(tmp_path, parse(CHAIN.replace("Exp", "Log")), x=X), agrees=True)
    assert (found["first_nan"]["node"], found["first_nan"]["nans"]) == ("B", (X > 0).sum())
    assert found["first_overflow"] is None


@pytest.fixture
def overflowing(tmp_path):
    """Only `big` is past float16's range."""
    model = parse(
        """g (float[8,16] x) => (y) {
            small = MatMul(x, w)
            big = MatMul(small, large)
            back = Div(big, total)
            y = MatMul(back, w)
        }""",
        w=floats(16, 16, seed=1),
        large=floats(16, 16, seed=2) * 1e4,
        total=floats(8, 16, seed=3) + 1e4,
    )
    return saved(tmp_path, model, x=floats(8, 16))


def test_a_float16_overflow_is_found_and_pinning_cures_it(simulated_gpu, overflowing):
    half = *overflowing, "--precisions", "fp32,fp16"
    found = compare(simulated_gpu, *half, "--bisect", agrees=False)
    assert found["reference"] == "simulated cuda:0, fp32"
    assert (found["culprit"]["node"], found["first_overflow"]["node"]) == ("BIG", "BIG")
    assert found["optimization"] == "half-precision"
    assert compare(simulated_gpu, *half, "--float32", "B??", agrees=True)["first_overflow"] is None


def test_an_overflow_in_a_float16_file(tercel, tmp_path):
    model = parse("g (float16[2] x) => (y) { a = Neg(x) b = Mul(a, a) y = Neg(b) }")
    found = compare(tercel, *saved(tmp_path, model, x=np.float16([1, 300])), agrees=True)
    assert found["first_overflow"]["node"] == "B"


def test_bisecting_finds_a_difference_that_no_single_node_has(tercel, tmp_path):
    """The product is exact. Fused into it, the two factors round once rather than twice."""
    model = parse(
        """g (float[8,16] x) => (y) <float first = {0.1}, float second = {0.7}> {
            whole = MatMul(x, w)
            less = Mul(whole, first)
            y = Mul(less, second)
        }""",
        w=(floats(16, 16, seed=1) * 9).round(),
    )
    exactly = "--devices", "ref,cpu", "--output-rtol", "0", "--atol", "0"
    paths = *saved(tmp_path, model, x=(floats(8, 16) * 9).round()), *exactly
    found = compare(tercel, *paths, "--bisect", agrees=False)
    assert (found["culprit"], found["optimization"]) == (None, "fuse-epilogues")
    compare(tercel, *paths, "--disable", "fuse-epilogues", agrees=True)


# Two boxes that nearly tie, a doubtful one and a row of padding: corners, score and class.
ROWS = np.float32([[0, 0, 90, 90, 0.9, 1], [50, 50, 99, 99, 0.9, 2], [5, 5, 9, 9, 0.1, 1], [0] * 6])


def moved(row, column, by):
    rows = ROWS.copy()
    rows[row, column] += by
    return rows


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize(
    ("rows", "agrees", "counts"),
    [
        (ROWS[[1, 0, 2, 3]], True, (2, 0, 0)),
        (moved(0, 2, 2), True, (2, 0, 0)),
        (moved(2, 5, 1), True, (2, 0, 0)),
        (moved(0, 2, 30), False, (1, 1, 1)),
        (moved(1, 5, 1), False, (1, 1, 1)),
        (moved(0, 4, -0.1), False, (2, 0, 0)),
        (moved(3, slice(2, 5), 0.5), False, (2, 1, 0)),
    ],
    ids=["swapped", "nudged", "doubtful", "moved", "class", "score", "missing"],
)
def test_detections_are_matched(tercel, tmp_path, packed, rows, agrees, counts):
    def outputs(rows):
        parts = {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].astype(int)}
        return {name: part[None] for name, part in ({"y": rows} if packed else parts).items()}

    model = parse(f"g () => ({', '.join(outputs(ROWS))}) {{}}", **outputs(ROWS))
    found = compare(
        tercel, saved(tmp_path, model)[0], *against(tmp_path, outputs(rows)), agrees=agrees
    )
    assert tuple(found["detections"][key] for key in ("matched", "missing", "extra")) == counts


def test_raw_heads_are_not_taken_for_detections(tercel, test_data):
    case = test_data / "models/yunet-dynamic"
    found = compare(tercel, case / "model.onnx", case / "test_data_set_0/input_0.pb", agrees=True)
    assert found["detections"] is None


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_plots_each_node_and_keeps_names_as_text(tercel, tmp_path):
    tensors = peer_tensors(rename(parse(CHAIN.replace("Exp", "Cosh")), "b", ODD_NAME), {"x": X})
    paths = saved(tmp_path, rename(parse(CHAIN), "b", ODD_NAME), x=X)
    flags = *against(tmp_path, tensors), "--report", tmp_path / "report.html"
    assert compare(tercel, *paths, *flags, agrees=False)["culprit"]["tensor"] == ODD_NAME
    assert "\x1b" not in tercel("compare", *paths, *flags, status=1).stdout

    page = Page((tmp_path / "report.html").read_text())
    spelled = re.sub("[\x00-\x1f]", lambda match: f"\\x{ord(match[0]):02x}", ODD_NAME)
    assert spelled in page.texts
    assert not {tag for tag, _ in page.tags} & {"script", "link", "img"}
    dots = [attributes for tag, attributes in page.tags if tag == "circle"]
    assert [dot.get("class") for dot in dots] == [None, "wrong", None, None]
    assert min(dots, key=lambda dot: int(dot["cy"])) is dots[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--devices cpu", "expected two with a comma"),
        ("--devices tpu,cpu", "unknown device 'tpu'"),
        ("--precisions fp32,fp8", "each must be fp32, tf32, fp16 or fast"),
        ("--devices ref,cpu --device cpu", "--devices replaces --device"),
        ("--iou 2", "iou must be from 0 to 1"),
        ("--float32 D", "cannot pin to float32: the model has no node 'D'"),
        ("--against {}/inputs.npz", "has none of the tensors that the model computes, such as 'y'"),
        ("--against {}/model.onnx", "not a whole .npz"),
        ("--against {}/pickled.npz", "pickle"),
        ("--against {}/pickled.npz --report {}/pickled.npz", "will not write over"),
        ("--against {}/inputs.npz --devices ref,cpu", "takes the reference's place"),
        ("--report {}/model.onnx", "will not write over"),
        ("--save-case {}", "cannot write a case"),
        ("{}/inputs.npz", "is extra"),
    ],
)
def test_refusals(tercel, tmp_path, flags, message):
    np.savez(tmp_path / "pickled.npz", a=np.array([{}], object))
    words = [word.replace("{}", str(tmp_path)) for word in flags.split()]
    assert (
        message in tercel("compare", *saved(tmp_path, parse(CHAIN), x=X), *words, status=2).stderr
    )
