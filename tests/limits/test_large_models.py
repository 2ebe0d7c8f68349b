"""Models past 2 GiB and in zip archives. The large files are sparse, so they cost little."""

import ctypes
import io
import os
import zipfile
import zlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cli.tiny_models import node, noise, port
from tests.conformance.common import tercel as library

ROWS, WIDTH = 540_000, 1024  # 2.06 GiB of float32
FIRST, LAST = noise(2, WIDTH)
BIAS = noise(WIDTH) + 1
MAP = "--map-external-data"


def external(name, shape, **entries):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def lookup_model(rows, **entries):
    """y = table[i] + bias"""
    nodes = [node("Gather", ["table", "i"], ["row"]), node("Add", ["row", "bias"], ["y"])]
    weights = [external("table", [rows, WIDTH], **entries), numpy_helper.from_array(BIAS, "bias")]
    ports = [port("i", [3], np.int64)], [port("y", [3, WIDTH])]
    graph = helper.make_graph(nodes, "g", *ports, weights)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def write_table(file, rows):
    file.write(FIRST.tobytes())
    file.seek((rows - 2) * WIDTH * 4, os.SEEK_CUR)
    file.write(LAST.tobytes())


def large_model(folder, offset=0, location="table.bin"):
    with (folder / location).open("wb") as file:
        file.seek(offset)
        write_table(file, ROWS)
    (folder / "m.onnx").write_bytes(lookup_model(ROWS, location=location, offset=offset))
    return folder / "m.onnx"


def check_lookup(run, model, *flags, **caps):
    output = model.with_name("y.npz")
    run("run", model, "--input", "i=0,1,-1", "--output", output, *flags, **caps)
    np.testing.assert_array_equal(np.load(output)["y"], [FIRST + BIAS, BIAS, LAST + BIAS])


def test_external_data_is_mapped_on_request(capped, tmp_path):
    check_lookup(capped, large_model(tmp_path), MAP, heap=64 << 20)


@pytest.mark.parametrize(("offset", "flags"), [(0, []), (1, [MAP])])
def test_the_cap_would_notice_a_copy(capped, tmp_path, offset, flags):
    """Floats at an odd offset cannot be used where they lie."""
    done = capped("inspect", large_model(tmp_path, offset), *flags, heap=64 << 20, status=3)
    assert f"out of host memory: {ROWS * WIDTH * 4 // 1000}" in done.stderr


def test_mapped_weights_that_a_kernel_packs_are_copied_once(capped, tmp_path):
    rows = 32_768  # 128 MiB
    with (tmp_path / "w.bin").open("wb") as file:
        write_table(file, rows)
    weights = [external("w", [rows, WIDTH], location="w.bin")]
    nodes = [node("Gemm", ["x", "w"], ["y"], transB=1)]
    graph = helper.make_graph(nodes, "g", [port("x", [8, WIDTH])], [port("y")], weights)
    (tmp_path / "m.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    np.save(tmp_path / "x.npy", noise(8, WIDTH))
    capped(
        "run",
        tmp_path / "m.onnx",
        tmp_path / "x.npy",
        "--output",
        tmp_path / "y.npz",
        MAP,
        heap=192 << 20,
    )
    got = np.load(tmp_path / "y.npz")["y"]
    np.testing.assert_allclose(got[:, -1], noise(8, WIDTH) @ LAST, rtol=1e-5)


def test_saving_past_2_gib(capped, tmp_path):
    (tmp_path / "out").mkdir()
    saved = tmp_path / "out" / "new.onnx"
    capped("edit", large_model(tmp_path), "--output", saved, MAP, heap=64 << 20)
    assert sorted(path.name for path in saved.parent.iterdir()) == ["new.onnx", "new.onnx.data"]
    onnx.checker.check_model(saved)
    data = np.memmap(saved.with_name("new.onnx.data"), np.float32, "r")
    for tensor in onnx.load(saved, load_external_data=False).graph.initializer:
        where = onnx.external_data_helper.ExternalDataInfo(tensor)
        end = (where.offset + where.length) // 4
        np.testing.assert_array_equal(
            data[end - WIDTH : end], {"table": LAST, "bias": BIAS}[tensor.name]
        )
    check_lookup(capped, saved, MAP, heap=64 << 20)


def test_saving_over_the_model_whose_weights_are_mapped(tercel, tmp_path):
    model = large_model(tmp_path, offset=4, location="m.onnx.data")
    api, graph = ctypes.CDLL(library._native.LIBRARY_PATH), ctypes.c_void_p()
    options = library._native.Options(map_external_data=True)
    assert api.tercel_graph_load(bytes(model), ctypes.byref(options), ctypes.byref(graph)) == 0
    assert api.tercel_graph_save(graph, bytes(model)) == 0
    api.tercel_graph_free(graph)
    assert model.with_name("m.onnx.data").stat().st_size == (ROWS + 1) * WIDTH * 4
    check_lookup(tercel, model, MAP)


def test_saving_spares_the_originals_weights(tercel, tmp_path):
    model = large_model(tmp_path, location="new.onnx.data")
    for name in ("new.onnx", "new.onnx.data"):
        message = tercel("edit", model, "--output", tmp_path / name, MAP, status=2).stderr
        assert "will not write over" in message and "new.onnx.data" in message
    assert len(list(tmp_path.iterdir())) == 2
    check_lookup(tercel, model, MAP)


def test_a_failed_save_leaves_both_files(tercel, tmp_path):
    model = large_model(tmp_path)
    (tmp_path / "new.onnx").write_text("old")
    (tmp_path / "new.onnx.data").mkdir()
    assert (
        "new.onnx.data: it is not an ordinary file"
        in tercel("edit", model, "--output", tmp_path / "new.onnx", MAP, status=2).stderr
    )
    assert (tmp_path / "new.onnx").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 4


SMALL_TABLE = FIRST.tobytes() + bytes(WIDTH * 4) + LAST.tobytes()


def archive(path, entries, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in entries.items():
            file.writestr(name, content)
    return path


def as_tf2onnx_writes(path, name, method=zipfile.ZIP_STORED, location=None):
    """An entry for each tensor, which gives only its location."""
    model = lookup_model(3, location=location or name)
    return archive(path, {"__MODEL_PROTO.onnx": model, name: SMALL_TABLE}, method)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("name", ["w_0", "ww_0", "www_0", "wwww_0", "váhy_0", "also.onnx"])
def test_zip_archives(tercel, tmp_path, name, method):
    check_lookup(tercel, as_tf2onnx_writes(tmp_path / "m.zip", name, method))


def test_a_zipped_folder_from_a_file_and_from_memory(tercel, tmp_path):
    model = lookup_model(3, location="./m.data", offset=8)
    entries = {"a/M.ONNX": model, "a/m.data": bytes(8) + SMALL_TABLE, "__MACOSX/a/._M.ONNX": ""}
    path = archive(tmp_path / "m.zip", entries)
    check_lookup(tercel, path)
    session = library.InferenceSession(path.read_bytes(), device="ref")
    np.testing.assert_array_equal(session.run(None, {"i": np.array([2, 2, 2])})[0][0], LAST + BIAS)
    tercel("edit", path, "--output", tmp_path / "plain.onnx")
    assert not (tmp_path / "plain.onnx.data").exists()
    check_lookup(tercel, tmp_path / "plain.onnx")


@pytest.mark.parametrize("damage", [0, 1])
def test_a_stored_entry_is_checked_and_mapped(capped, tmp_path, damage):
    rows = 20_000  # 78 MiB, written as a hole
    checksum = zlib.crc32(FIRST.tobytes() + bytes((rows - 2) * WIDTH * 4) + LAST.tobytes())
    with (tmp_path / "m.zip").open("wb") as file, zipfile.ZipFile(file, "w") as zipped:
        entry = zipfile.ZipInfo("table_name")
        entry.file_size = entry.compress_size = rows * WIDTH * 4
        entry.header_offset, entry.CRC = 0, checksum ^ damage
        assert file.write(entry.FileHeader(zip64=True)) % 4 == 0
        write_table(file, rows)
        zipped.filelist.append(entry)
        zipped.start_dir = file.tell()
        zipped.writestr("__MODEL_PROTO.onnx", lookup_model(rows, location=entry.filename))
    if damage:
        assert "damaged" in capped("inspect", tmp_path / "m.zip", MAP, status=2).stderr
    else:
        check_lookup(capped, tmp_path / "m.zip", MAP, heap=64 << 20)


def test_an_archive_cannot_reach_outside_itself(tercel, tmp_path):
    (tmp_path / "in").mkdir()
    path, beside = tmp_path / "in" / "m.zip", tmp_path / "in" / "w"
    for file in (beside, tmp_path / "w"):
        file.write_bytes(SMALL_TABLE)

    def message():
        return tercel("inspect", path, status=2).stderr

    as_tf2onnx_writes(path, "other", location="w")
    assert "has no such entry" in message()
    as_tf2onnx_writes(path, "../w")
    assert "outside the model's folder" in message()
    as_tf2onnx_writes(path, str(beside))
    assert "relative to the model's folder" in message()
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    archive(path, {"m.onnx": lookup_model(3, location="link"), link: str(beside)})
    assert "'link' is truncated" in message()
    assert sorted(path.parent.iterdir()) == [path, beside]


def test_links_inside_the_folder_are_followed_and_others_are_not(tercel, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    for place in (tmp_path, folder):
        (place / "w").write_bytes(SMALL_TABLE)
    (folder / "here").symlink_to(".")
    (folder / "up").symlink_to("..")
    (folder / "m.onnx").write_bytes(lookup_model(3, location="here/w"))
    check_lookup(tercel, folder / "m.onnx")
    for location in ("up/w", "here/../w", "../absent"):
        (folder / "m.onnx").write_bytes(lookup_model(3, location=location))
        assert "outside the model's folder" in tercel("inspect", folder / "m.onnx", status=2).stderr


def test_archives_that_are_not_one_model(tercel, tmp_path):
    for entries, text in (
        ({"archive/data.pkl": "."}, "PyTorch"),
        ({"a.onnx": "", "b.onnx": ""}, "holds 2 .onnx files"),
        ({"a.onnx": archive(io.BytesIO(), {"b.onnx": ""}).getvalue()}, "not ONNX"),
    ):
        assert text in tercel("inspect", archive(tmp_path / "m.zip", entries), status=2).stderr


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_damage_to_an_archive_never_gives_other_numbers(method):
    whole = as_tf2onnx_writes(io.BytesIO(), "w", method).getvalue()
    refusals = 0
    for at in [
        *range(4, 80),
        *range(80, len(whole) - 160, 97),
        *range(len(whole) - 160, len(whole)),
    ]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :]):
            try:
                session = library.InferenceSession(damaged, device="ref")
            except library.TercelError:
                refusals += 1
                continue
            (got,) = session.run(None, {"i": np.arange(3)})
            np.testing.assert_array_equal(got, [FIRST + BIAS, BIAS, LAST + BIAS])
    assert refusals > 400
