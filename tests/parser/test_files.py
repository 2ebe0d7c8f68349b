"""What a load reads from files, how much memory that takes, and files that change meanwhile."""

import ctypes
import io
import os
import resource
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.conformance.common import tercel

COUNT, SIZE = 8, 1 << 18
WEIGHTS = np.random.default_rng(0).random((COUNT, SIZE), np.float32)
NAMES = [f"w{i}" for i in range(COUNT)]
OK, ERROR_ARGUMENT, ERROR_IO, ERROR_CANCELLED = 0, 1, 2, 8

api = ctypes.CDLL(tercel._native.LIBRARY_PATH)
for function in (api.tercel_last_error, api.tercel_model_file, api.tercel_graph_file):
    function.restype = ctypes.c_char_p
api.tercel_model_file.argtypes = api.tercel_graph_file.argtypes = ctypes.c_void_p, ctypes.c_size_t
libc = ctypes.CDLL(None)
libc.aligned_alloc.restype = ctypes.c_void_p
libc.aligned_alloc.argtypes = ctypes.c_size_t, ctypes.c_size_t
libc.free.argtypes = (ctypes.c_void_p,)
ALLOCATE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
RELEASE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class Allocator(ctypes.Structure):
    """Counts bytes, and calls `on_weight` whenever room for one of the weights is asked for."""

    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("allocate", ALLOCATE),
        ("release", RELEASE),
        ("user", ctypes.c_void_p),
    )

    def __init__(self, on_weight=lambda: None):
        self.held, self.peak = {}, 0

        def allocate(_, size, alignment):
            if size >= WEIGHTS[0].nbytes:
                on_weight()
            memory = libc.aligned_alloc(alignment, -(-size // alignment) * alignment)
            self.held[memory] = size
            self.peak = max(self.peak, sum(self.held.values()))
            return memory

        def release(_, memory):
            del self.held[memory]
            libc.free(memory)

        super().__init__(ctypes.sizeof(self), ALLOCATE(allocate), RELEASE(release))


@contextmanager
def loaded(path, allocator=None, expected=OK, kind="graph", cancel=None):
    options, handle = tercel._native.Options(), ctypes.c_void_p()
    options.device = b"ref"
    for name, value in (("allocator", allocator), ("cancel", cancel)):
        if value is not None:
            offset = getattr(tercel._native.Options, name).offset
            ctypes.c_void_p.from_buffer(options, offset).value = ctypes.addressof(value)
    load = getattr(api, f"tercel_{kind}_load")
    assert load(bytes(path), ctypes.byref(options), ctypes.byref(handle)) == expected
    yield handle
    getattr(api, f"tercel_{kind}_free")(handle)


def model_with(form):
    """Gives element `i` of each weight, wherever `form` puts the weights."""
    tensors = [numpy_helper.from_array(w, name) for w, name in zip(WEIGHTS, NAMES, strict=True)]
    nodes = [helper.make_node("Gather", [name, "i"], [f"{name} at i"]) for name in NAMES]
    nodes.append(helper.make_node("Concat", [node.output[0] for node in nodes], ["y"], axis=0))
    if form in ("constants", "function"):
        nodes[:0] = [helper.make_node("Constant", [], [t.name], value=t) for t in tensors]
        tensors = []
    i, y = helper.make_tensor_value_info("i", 7, [1]), helper.make_tensor_value_info("y", 1, [8])
    opsets, functions = [helper.make_opsetid("", 17), helper.make_opsetid("f", 1)], []
    if form == "function":
        functions = [helper.make_function("f", "Pick", ["i"], ["y"], nodes, opsets)]
        nodes = [helper.make_node("Pick", ["i"], ["y"], domain="f")]
    if form == "subgraph":
        taken = helper.make_graph(nodes, "taken", [], [y], tensors)
        zeros = numpy_helper.from_array(np.zeros(8, np.float32), "y")
        other = helper.make_graph([], "other", [], [y], [zeros])
        nodes = [helper.make_node("If", ["yes"], ["y"], then_branch=taken, else_branch=other)]
        tensors = [numpy_helper.from_array(np.bool_(True), "yes")]
    graph = helper.make_graph(nodes, "g", [i], [y], tensors)
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, functions=functions)


def save(folder, form):
    """Gives the file to load, and the one that holds the weights."""
    path, data = folder / "m.onnx", folder / "m.data"
    if form not in ("external", "stored", "deflated"):
        onnx.save(model_with(form), path)
        return path, path
    onnx.save(model_with(form), path, save_as_external_data=True, location=data.name)
    if form == "external":
        return path, data
    method = zipfile.ZIP_STORED if form == "stored" else zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(folder / "m.zip", "w", method, compresslevel=0) as archive:
        archive.write(path, path.name)
        archive.write(data, data.name)
    return folder / "m.zip", folder / "m.zip"


def check_answers(session):
    np.testing.assert_array_equal(session.run(None, {"i": np.array([-5])})[0], WEIGHTS[:, -5])


FORMS = ["initializers", "constants", "function", "subgraph", "external", "stored", "deflated"]


@pytest.mark.parametrize("form", FORMS)
def test_a_load_holds_one_copy_of_the_weights_and_owns_it(tmp_path, form):
    path, weights = save(tmp_path, form)
    with loaded(path, allocator := Allocator()):
        assert WEIGHTS.nbytes < allocator.peak < 1.05 * WEIGHTS.nbytes
    session = tercel.InferenceSession(path, device="ref")
    weights.write_bytes(b"")
    check_answers(session)


def cut_short(path):
    os.truncate(path, 100)


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(-10_000, os.SEEK_END)
        file.write(bytes(4))


@pytest.mark.parametrize("change", [cut_short, overwrite])
@pytest.mark.parametrize("form", ["initializers", "external", "stored", "deflated"])
def test_a_file_that_changes_during_the_load_is_an_error(tmp_path, form, change):
    path, weights = save(tmp_path, form)
    os.utime(weights, (1, 1))
    with loaded(path, Allocator(lambda: change(weights)), ERROR_IO):
        assert b"the file changed while it was being read" in api.tercel_last_error()


@pytest.mark.parametrize("name", [NAMES[0], NAMES[-1]])
def test_so_is_one_data_file_among_several(tmp_path, name):
    path = tmp_path / "m.onnx"
    onnx.save(
        model_with("external"), path, save_as_external_data=True, all_tensors_to_one_file=False
    )
    os.utime(tmp_path / name, (1, 1))
    weights = iter(NAMES)
    allocator = Allocator(lambda: next(weights) == name and overwrite(tmp_path / name))
    with loaded(path, allocator, ERROR_IO):
        assert f"{name}': the file changed".encode() in api.tercel_last_error()


def test_a_model_that_is_replaced_by_renaming_loads_as_it_was(tmp_path):
    path, _ = save(tmp_path, "initializers")

    def replace():
        (tmp_path / "new").write_bytes(b"another")
        (tmp_path / "new").replace(path)

    with loaded(path, Allocator(replace)) as graph:
        assert api.tercel_graph_save(graph, bytes(tmp_path / "saved.onnx")) == OK
    check_answers(tercel.InferenceSession(tmp_path / "saved.onnx", device="ref"))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("order", [1, -1])
def test_entries_are_read_in_any_order_and_checked_to_their_end(tmp_path, method, order):
    path, data = save(tmp_path, "external")
    model = onnx.load(path, load_external_data=False)
    tensors = [onnx.load_tensor_from_string(t.SerializeToString()) for t in model.graph.initializer]
    model.graph.ClearField("initializer")
    model.graph.initializer.extend(tensors[::order])
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", method, compresslevel=0) as archive:
        archive.writestr(path.name, model.SerializeToString())
        archive.writestr(data.name, data.read_bytes() + b"of no tensor")
    (path := tmp_path / "m.zip").write_bytes(zipped.getvalue())
    check_answers(tercel.InferenceSession(path, device="ref"))
    path.write_bytes(zipped.getvalue().replace(b"of no tensor", b"of no censor"))
    with pytest.raises(tercel.TercelError, match=r"'m\.data'.*damaged"):
        tercel.InferenceSession(path, device="ref")


def test_a_model_may_have_more_data_files_than_a_process_may_open(tmp_path):
    tensors = [numpy_helper.from_array(np.float32([i]), f"w{i}") for i in range(100)]
    node = helper.make_node("Sum", [tensor.name for tensor in tensors], ["y"])
    graph = helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")], tensors)
    external = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(helper.make_model(graph), tmp_path / "m.onnx", save_as_external_data=True, **external)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    open_now = len(list(Path("/proc/self/fd").iterdir()))
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_now + 20, limits[1]))
    try:
        session = tercel.InferenceSession(tmp_path / "m.onnx", device="ref")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert session.run(None, {})[0] == 4950


@pytest.mark.parametrize("kind", ["graph", "model"])
def test_the_files_that_were_read_are_listed(tmp_path, kind):
    path, data = save(tmp_path, "external")
    (link := tmp_path / "link.onnx").symlink_to(path)
    with loaded(link, kind=kind) as handle:
        files = [getattr(api, f"tercel_{kind}_file")(handle, i) for i in range(3)]
    assert files == [bytes(path.resolve()), bytes(data.resolve()), None]


def test_saving_spares_the_data_of_the_loaded_model(tmp_path):
    path, data = save(tmp_path, "external")
    (tmp_path / "alias").symlink_to(".")
    with loaded(path) as graph:
        for target in (data, tmp_path / "alias" / data.name):
            assert api.tercel_graph_save(graph, bytes(target)) == ERROR_ARGUMENT
        assert data.read_bytes() == WEIGHTS.tobytes()
        assert api.tercel_graph_save(graph, bytes(path)) == OK
    check_answers(tercel.InferenceSession(path, device="ref"))


def test_a_cancelled_save_replaces_nothing(tmp_path):
    path, _ = save(tmp_path, "initializers")
    (old := tmp_path / "old.onnx").write_text("old")
    with loaded(path, cancel=(flag := ctypes.c_int())) as graph:
        api.tercel_cancel_flag_set(ctypes.byref(flag), True)
        assert api.tercel_graph_save(graph, bytes(old)) == ERROR_CANCELLED
    assert (old.read_text(), sorted(tmp_path.iterdir())) == ("old", [path, old])
