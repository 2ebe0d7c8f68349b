"""The ways in which ONNX can store a model, and the ways in which a file can lie."""

import os
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.conformance.common import tercel

ELEMENT_TYPES = [t for t in TensorProto.DataType.values() if t != TensorProto.UNDEFINED]


def untyped(name):
    return onnx.ValueInfoProto(name=name)


def model_of(nodes, outputs, inputs=(), **graph):
    graph = helper.make_graph(nodes, "g", list(inputs), [untyped(o) for o in outputs], **graph)
    return helper.make_model(graph)


def constant_model(tensor):
    return model_of([], [tensor.name], initializer=[tensor])


def run(model, feed=None, **options):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return tercel.InferenceSession(source, device="ref", **options).run(None, feed or {})


def refused(model, text, **options):
    with pytest.raises(tercel.TercelError, match=text):
        run(model, **options)


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "f": 1]> {text}')


@pytest.mark.parametrize("kind", ELEMENT_TYPES, ids=TensorProto.DataType.Name)
@pytest.mark.parametrize("raw", [False, True])
def test_every_type_in_both_encodings(kind, raw):
    values = np.array([1, 0, -1, 2, 1]).astype(helper.tensor_dtype_to_np_dtype(kind))
    if kind == TensorProto.STRING:
        values = np.array(["a", "", "žluť", "a\0b", "z"], object)
    if kind == TensorProto.FLOAT8E8M0:
        values = np.array([1, 0.5, 4, 2, 1]).astype(values.dtype)
    tensor = (
        numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", kind, [5], values)
    )
    (result,) = run(constant_model(tensor))
    assert result.dtype == values.dtype
    assert result.tolist() == values.tolist()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([7, 9]), "w"),
        numpy_helper.from_array(np.int64(indices)),
        [2, 3],
    )
    assert run(model_of([], ["w"], sparse_initializer=[sparse]))[0].tolist() == [
        [0, 7, 0],
        [0, 0, 9],
    ]
    sparse.dims[0] = 1
    refused(model_of([], ["w"], sparse_initializer=[sparse]), "out of range")


def test_data_that_does_not_match_its_shape():
    tensor = numpy_helper.from_array(np.float32([1, 2]), "w")
    tensor.dims[0] = 3
    refused(constant_model(tensor), r"tensor 'w': float32\[3\] needs 12 bytes of data, but has 8")
    tensor.dims[0] = -2
    refused(constant_model(tensor), "negative dimension")


def external_model(folder, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(constant_model(tensor).SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_data(tmp_path, offset):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "w.bin").write_bytes(bytes(offset) + np.float32([1.5, -2]).tobytes())
    assert run(external_model(tmp_path, location="sub/w.bin", offset=offset))[0].tolist() == [
        1.5,
        -2,
    ]
    refused(external_model(tmp_path, location="sub/w.bin", offset=offset + 1), "truncated")
    refused(external_model(tmp_path, location="sub/w.bin", offset=-1), "not a size")
    refused(
        onnx.load(external_model(tmp_path, location="sub/w.bin"), load_external_data=False),
        "by path",
    )


def test_external_data_stays_in_the_models_folder(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "model-secret"
    outside.write_bytes(bytes(8))
    refused(external_model(folder, location="../model-secret"), "outside the model's folder")
    refused(external_model(folder, location=outside), "relative to the model's folder")
    (folder / "link").symlink_to(outside)
    refused(external_model(folder, location="link"), "outside the model's folder")
    refused(external_model(folder, location="absent"), "'absent'.*No such file")


def hub_cache(root, blobs, data_target=None):
    """As huggingface_hub lays it out: both files are links to blobs that are named by a hash."""
    repository = root / "models--maker--net"
    snapshot = repository / "snapshots" / "0123" / "onnx"
    snapshot.mkdir(parents=True)
    (store := root / blobs).mkdir(parents=True)
    external_model(store, location="m.onnx_data").rename(store / "aa")
    (store / "bb").write_bytes(np.float32([1.5, -2]).tobytes())
    for name, target in ("m.onnx", store / "aa"), ("m.onnx_data", data_target or store / "bb"):
        (snapshot / name).symlink_to(os.path.relpath(target, snapshot))
    return snapshot / "m.onnx"


@pytest.mark.parametrize("blobs", ["models--maker--net/blobs", "blobs/aa"])
def test_the_hugging_face_cache(tmp_path, blobs):
    model = hub_cache(tmp_path, blobs)
    assert run(model)[0].tolist() == [1.5, -2]
    (tmp_path / "blobs" / "bb").mkdir(parents=True)
    (elsewhere := tmp_path / "blobs" / "bb" / "bb").write_bytes(np.float32([3, 4]).tobytes())
    model.with_name("m.onnx_data").unlink()
    model.with_name("m.onnx_data").symlink_to(elsewhere)
    assert run(model)[0].tolist() == [3, 4]


@pytest.mark.parametrize("secret", ["token", "models--maker--net/refs", "blobs-not/x", "../token"])
def test_a_cache_gives_no_way_to_other_files(tmp_path, secret):
    (target := tmp_path / "hub" / secret).parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(bytes(8))
    refused(hub_cache(tmp_path / "hub", "blobs/aa", target), "outside the model's folder")


def test_nodes_in_any_order_with_initializers_listed_as_inputs():
    model = parse("""g (float[N, ?] x, float w) => (float[N, ?] y) <float w = {2}> {
        a = Mul(x, w)
        b = Sub(a, x)
        yes = Constant<value = bool {1}>()
        c = If(yes) <then_branch = t () => (float[N, ?] r) { r = Add(a, b) },
                     else_branch = e () => (float[N, ?] r) { r = Neg(b) }>
        y = Add(c, w) }""")
    nodes = list(model.graph.node)
    for seed in range(10):
        random.Random(seed).shuffle(nodes)
        shuffled = model_of(nodes, ["y"], model.graph.input, initializer=model.graph.initializer)
        assert run(shuffled, {"x": np.float32([[1, 5]])})[0].tolist() == [[5, 17]]


def test_a_file_of_the_first_ir_version():
    node = helper.make_node("LeakyRelu", ["x"], ["y"], alpha=0.5)
    node.attribute[0].ClearField("type")
    model = model_of([node], ["y"], [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)])
    model.ir_version = 1
    model.ClearField("opset_import")
    assert run(model, {"x": np.float32([-4, 4])})[0].tolist() == [-2, 4]


FUNCTIONS = """
    <domain: "f", opset_import: ["": 21]>
    Leak <slope: float = 0.5> (x, floor) => (y) {
        t = LeakyRelu<alpha: float = @slope>(x)
        y = Clip(t, floor) }
    <domain: "f", opset_import: ["": 21, "f": 1]>
    Twice <by> (x) => (y) {
        t = f.Leak<slope: float = @by>(x)
        y = f.Leak(t) }
    <domain: "f", opset_import: ["f": 1]>
    Forever (x) => (y) { y = f.Forever(x) }"""


@pytest.mark.parametrize(
    ("call", "expected"),
    [("f.Leak(x)", -4), ("f.Leak(x, low)", -3), ("f.Twice<by = 0.25>(x)", -1), ("f.Twice(x)", -2)],
)
def test_functions_with_defaults_references_and_omitted_inputs(call, expected):
    model = parse(
        f"g (float[1] x) => (float[1] y) <float low = {{-3}}> {{ y = {call} }} {FUNCTIONS}"
    )
    assert run(model, {"x": np.float32([-8])})[0].tolist() == [expected]


def test_recursion_ends_at_the_nesting_limit():
    refused(
        parse(f"g (float[1] x) => (float[1] y) {{ y = f.Forever(x) }} {FUNCTIONS}"),
        "nested more than 32",
    )


def test_a_tensor_defined_twice():
    refused(
        parse("g (float[1] x) => (float[1] y) { y = Neg(x) y = Abs(x) }"), "'y' is defined twice"
    )


def test_every_truncation_is_refused():
    model = parse("g () => (float[2] y) <float[2] w = {1, 2}> { y = Neg(w) }")
    del model.opset_import[1]
    whole = model.SerializeToString()
    for length in range(len(whole)):
        with pytest.raises(tercel.TercelError, match=r"truncated|not ONNX|empty"):
            tercel.InferenceSession(whole[:length], device="ref")
