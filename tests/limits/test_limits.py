"""Each limit holds at its exact value, and far past one the refusal costs next to nothing."""

import io
import struct
import zipfile
import zlib
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.cli.tiny_models import echo, node, noise, photo, port, save, save_case, saved

X, Y = [port("x", [1])], [port("y")]


def field(number, payload):
    """A length-delimited protobuf field, for models too large or too deep for onnx to make."""
    size, length = len(payload), b""
    while size >= 0x80:
        length, size = length + bytes([size & 0x7F | 0x80]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def with_graph(path, graph):
    header = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])
    path.write_bytes(header.SerializeToString() + field(7, graph))
    return path


def chain(path, length):
    names = ["x", *map(str, range(length - 1)), "y"]
    return save(path, [node("Neg", [a], [b]) for a, b in pairwise(names)], X, Y)


def doubling_functions(path, levels):
    """2**levels nodes of Neg, and one call fewer than twice as many."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("f", 1)]
    bodies = [[node("Neg", ["x"], ["y"])]] + [
        [node(f"F{i}", ["x"], ["t"], domain="f"), node(f"F{i}", ["t"], ["y"], domain="f")]
        for i in range(levels)
    ]
    functions = [
        helper.make_function("f", f"F{i}", ["x"], ["y"], body, opsets)
        for i, body in enumerate(bodies)
    ]
    graph = helper.make_graph([node(f"F{levels}", ["x"], ["y"], domain="f")], "g", X, Y)
    onnx.save(helper.make_model(graph, opset_imports=opsets, functions=functions), path)
    return path


def nested_ifs(path, depth):
    inner = [node("Neg", ["x"], ["y"])]
    other = helper.make_graph([node("Abs", ["x"], ["y"])], "else", [], Y)
    for _ in range(depth):
        branch = helper.make_graph(inner, "then", [], Y)
        inner = [node("If", ["yes"], ["y"], then_branch=branch, else_branch=other)]
    return save(path, inner, X, Y, {"yes": np.bool_(True)})


def filled(path, shape):
    nodes = [node("ConstantOfShape", ["shape"], ["t"]), node("ReduceSum", ["t"], ["y"])]
    return save(path, nodes, [], Y, {"shape": np.array(shape)})


def decoder(path, file):
    image = helper.make_tensor("file", TensorProto.UINT8, [len(file)], file, raw=True)
    graph = helper.make_graph(
        [node("ImageDecoder", ["file"], ["y"])], "g", [], [port("y", None, np.uint8)], [image]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
    return path


def encoded(picture, kind):
    file = io.BytesIO()
    picture.save(file, kind)
    return file.getvalue()


def one_node(path, op, weights, inputs=("x",)):
    return save(path, [node(op, [*inputs, *weights], ["y"])], X, Y, weights)


AT_THE_LIMIT = {
    "nodes": ("nodes", 7, lambda p: chain(p, 7)),
    "inlined nodes": ("nodes", 23, lambda p: doubling_functions(p, 3)),
    "nodes of subgraphs": ("nodes", 7, lambda p: nested_ifs(p, 3)),
    "subgraphs": ("nesting", 3, lambda p: nested_ifs(p, 3)),
    "functions": ("nesting", 4, lambda p: doubling_functions(p, 3)),
    "rank of an input": ("rank", 3, lambda p: echo(p.parent, [1, 1, 1])),
    "rank of a weight": ("rank", 3, lambda p: one_node(p, "Size", {"w": noise(1, 1, 1)}, ())),
    "rank of a result": ("rank", 3, lambda p: one_node(p, "Unsqueeze", {"a": np.array([0, 1])})),
    "rank of a folded result": ("rank", 3, lambda p: filled(p, [1, 1, 1])),
    "bytes of a weight": (
        "tensor-bytes",
        400,
        lambda p: one_node(p, "Size", {"w": noise(100)}, ()),
    ),
    "bytes of a result": (
        "tensor-bytes",
        400,
        lambda p: one_node(p, "Expand", {"s": np.array([100])}),
    ),
    **{
        kind: ("image-pixels", 35, lambda p, kind=kind: decoder(p, encoded(photo(7, 5), kind)))
        for kind in ("PNG", "JPEG", "WEBP", "TIFF", "JPEG2000", "BMP", "PPM")
    },
}
BRIEFLY = ["--warmup", 0, "--duration", 0, "--iterations", 1]


@pytest.mark.parametrize("case", AT_THE_LIMIT)
def test_a_limit_holds_at_its_value(tercel, tmp_path, case):
    name, value, make = AT_THE_LIMIT[case]
    line = ["bench", make(tmp_path / "m.onnx"), *BRIEFLY, "--limit"]
    tercel(*line, f"{name}={value}")
    assert str(value - 1) in tercel(*line, f"{name}={value - 1}", status=2).stderr.replace(
        str(tmp_path), ""
    )


def test_rank_of_an_input_that_declares_none(tercel, tmp_path):
    line = ["run", echo(tmp_path, None), saved(noise(1, 1, 1), tmp_path / "x.npy"), "--limit"]
    tercel(*line, "rank=3")
    assert "at most 2 dimensions" in tercel(*line, "rank=2", status=2).stderr


def test_rank_does_not_count_what_passes_make_up(tercel, tmp_path):
    nodes = [node("DepthToSpace", ["x"], ["y"], blocksize=2)]
    model = save(tmp_path / "m.onnx", nodes, [port("x", [1, 8, 3, 3])], Y)
    tercel("bench", model, *BRIEFLY, "--device", "cpu", "--limit", "rank=4")


@pytest.mark.parametrize("name", ["p.png", "p.jpg"])
def test_the_commands_own_pictures(tercel, tmp_path, name):
    line = ["run", echo(tmp_path, [1, 3, 2, 2]), saved(photo(7, 5), tmp_path / name), "--limit"]
    tercel(*line, "image-pixels=35")
    assert "7x5 is too large: the limit is 34" in tercel(*line, "image-pixels=34", status=2).stderr


def test_verify_and_inspect_take_raised_limits(tercel, tmp_path):
    names = ["x", *map(str, range(40))]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("f", 1)]
    bodies = [node("Neg", ["x"], ["y"])] + [
        node(f"F{n}", ["x"], ["y"], domain="f") for n in names[:-1]
    ]
    functions = [
        helper.make_function("f", f"F{n}", ["x"], ["y"], [body], opsets)
        for n, body in zip(names, bodies, strict=True)
    ]
    graph = helper.make_graph([node("F39", ["x"], ["y"], domain="f")], "g", X, Y)
    onnx.save(
        helper.make_model(graph, opset_imports=opsets, functions=functions), tmp_path / "model.onnx"
    )
    save_case(tmp_path, [noise(1)], [-noise(1)])
    for line in (["verify", tmp_path], ["inspect", tmp_path / "model.onnx"]):
        assert "nested more than 32" in tercel(*line, status=2).stderr
        tercel(*line, "--limit", "nesting=41")


def test_nesting_cannot_be_raised_until_the_stack_overflows(tercel, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17, "f": 1]>
        g (float[1] x) => (float[1] y) { y = f.Forever(x) }
        <domain: "f", opset_import: ["f": 1]> Forever (x) => (y) { y = f.Forever(x) }""")
    onnx.save(model, tmp_path / "m.onnx")
    line = "inspect", tmp_path / "m.onnx", "--limit", "nesting=1M"
    assert "nested more than 128" in tercel(*line, status=2).stderr


def test_folding_stops_at_its_limit(tercel, tmp_path):
    """The shape takes 8 bytes, so the result grows by 3992."""
    line = ["inspect", filled(tmp_path / "m.onnx", [1000]), "--plan", "--device", "ref", "--limit"]
    assert not tercel.json(*line, "folded-bytes=3992")["steps"]
    assert tercel.json(*line, "folded-bytes=3991")["steps"][0]["op"] == "ConstantOfShape"


def doubling_constant(path):
    nodes = [node("Neg", ["0"], ["n0"])]
    for i in range(30):
        nodes += [
            node("Concat", [f"{i}", f"n{i}"], [f"{i + 1}"], axis=0),
            node("Neg", [f"{i + 1}"], [f"n{i + 1}"]),
        ]
    return save(path, [*nodes, node("ReduceSum", ["n30"], ["y"])], [], Y, {"0": noise(1)})


@pytest.mark.parametrize(
    "make", [lambda p: filled(p, [1 << 31]), doubling_constant], ids=["at once", "doubling"]
)
def test_loading_does_not_fold_gigabytes(capped, tmp_path, make):
    capped("inspect", make(tmp_path / "m.onnx"), "--limit", "folded-bytes=1M")


def deep_graph(path):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return with_graph(path, graph)


def deep_type(path):
    kind = b""
    for _ in range(5000):
        kind = field(4, field(1, kind))
    return with_graph(path, field(11, field(1, b"x") + field(2, kind)))


def huge_png():
    file = encoded(photo(1, 1), "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


def huge_jpeg():
    file = encoded(photo(8, 8), "JPEG")
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", 60_000, 60_000) + file[at + 4 :]


def huge_sparse(path):
    values, indices = (onnx.numpy_helper.from_array(a, "y") for a in (noise(1), np.array([0])))
    sparse = helper.make_sparse_tensor(values, indices, [1 << 33])
    return with_graph(
        path, helper.make_graph([], "g", [], Y, sparse_initializer=[sparse]).SerializeToString()
    )


def zipped_model_of_3_gib(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m.onnx", bytes(1000))
        archive.getinfo("m.onnx").file_size = 3 << 30
    return path


FAR_PAST = {
    "nodes": (lambda p: with_graph(p, field(1, b"") * 20_000_000), "more than 2000000 nodes"),
    "inlined nodes": (lambda p: doubling_functions(p, 30), "more than 2000000 nodes"),
    "subgraphs": (deep_graph, "nested more than 32"),
    "types": (deep_type, "nested more than 32"),
    "rank of an input": (lambda p: echo(p.parent, [1] * 100_000), "at most 10 dimensions"),
    "rank of a result": (
        lambda p: one_node(p, "Reshape", {"s": np.ones(100_000, np.int64)}),
        "at most 10",
    ),
    "bytes of an input": (lambda p: echo(p.parent, [1 << 33]), "limit for a tensor"),
    "bytes of a result": (
        lambda p: one_node(p, "Expand", {"s": np.array([1 << 33])}),
        "limit for a tensor",
    ),
    "bytes of a constant": (lambda p: filled(p, [1 << 33]), "limit for a tensor"),
    "bytes of a sparse weight": (huge_sparse, "limit for a tensor"),
    "bytes of a zip entry": (zipped_model_of_3_gib, "unpacks to 3221225472 bytes"),
    "PNG": (lambda p: decoder(p, huge_png()), "limit is 268435456 pixels"),
    "JPEG": (lambda p: decoder(p, huge_jpeg()), "limit is 268435456 pixels"),
}
TIGHT = {"heap": 64 << 20, "cpu_seconds": 1, "status": 2}


@pytest.mark.parametrize("case", FAR_PAST)
def test_a_refusal_is_cheap(capped, tmp_path, case):
    make, message = FAR_PAST[case]
    assert message in capped("bench", make(tmp_path / "m.onnx"), *BRIEFLY, **TIGHT).stderr


@pytest.mark.parametrize("make", [huge_png, huge_jpeg])
def test_refusing_a_picture_is_cheap(capped, tmp_path, make):
    (tmp_path / "picture").write_bytes(make())
    done = capped("run", echo(tmp_path, [1, 3, 8, 8]), tmp_path / "picture", **TIGHT)
    assert "limit is 268435456 pixels" in done.stderr
