"""No command replaces what it reads, and an interrupted one replaces nothing."""

import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.tiny_models import echo, floats, node, noise, photo, port, save, save_case, saved
from tests.conftest import TIMEOUT_SECONDS
from tests.plugin.test_plugin import compile_plugin


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A tiny detector with external weights, and all that commands read beside it."""
    monkeypatch.chdir(tmp_path)
    nodes = [node("Conv", ["image", "w"], ["map"]), node("Identity", ["b"], ["boxes"])]
    nodes.append(node("Identity", ["s"], ["scores"]))
    weights = {"w": noise(4, 3, 1, 1), "b": floats([[1, 1, 3, 3]]), "s": floats([0.9])}
    outputs = [port("map"), port("boxes"), port("scores")]
    model = onnx.load(
        save(tmp_path / "m.onnx", nodes, [port("image", [1, 3, 4, 4])], outputs, weights)
    )
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("photos").mkdir()
    for name in ("a.png", "photos/b.png"):
        saved(photo(8, 8), name)
    Path("labels").write_text("cat\n")
    Path("suite.yaml").write_text("models: [{model: m.onnx, inputs: {image: a.png}}]")
    np.savez("wrong.npz", map=noise(1, 4, 4, 4))
    Path("link").symlink_to("weights")
    Path("hard").hardlink_to("weights")
    Path("here").symlink_to(".")
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


# Each ends in a flag that names a file to write.
WRITERS = [
    "run m.onnx a.png --output",
    "run m.onnx a.png --draw",
    "run m.onnx a.png --tensor map --output",
    "bench m.onnx a.png --warmup 0 --duration 0 --trace",
    "compare m.onnx a.png --report",
    "verify suite.yaml --csv",
    "verify suite.yaml --junit",
    "edit m.onnx --output",
    "quantize m.onnx --calibration photos --output",
]


@pytest.mark.parametrize(
    "line",
    [
        *(f"{writer} {name}" for writer in WRITERS for name in ("m.onnx", "weights")),
        *(f"edit m.onnx --output {name}" for name in ("link", "hard", "here/photos/../weights")),
        "run m.onnx a.png --labels labels --output labels",
        "run m.onnx a.png --font labels --output labels",
        "run m.onnx a.png --tuning-cache new --output here/new",
        "run m.onnx --input image=a.png --output a.png",
        "run m.onnx a.png --output new --draw here/new",
        "run m.onnx a.png --output new --save-case new/",
        "run m.onnx a.png a.png --output new-1 --draw new",
        "compare m.onnx a.png --against wrong.npz --report new --save-case new",
        "verify suite.yaml --csv new --junit ./new",
        "quantize m.onnx --calibration photos --output photos/b.png",
    ],
)
def test_a_clash_is_refused_and_changes_nothing(tercel, folder, line):
    before = contents(folder)
    assert "will not write over" in tercel(*line.split(), status=2).stderr
    assert contents(folder) == before


def test_a_numbered_drawing_does_not_replace_a_later_photo(tercel, folder):
    later = saved(photo(8, 8), Path("out-0.png"))
    before = contents(folder)
    tercel("run", "m.onnx", "a.png", later, "--draw", "out.png", status=2)
    assert contents(folder) == before


def test_a_plugin_is_not_replaced(tercel, folder):
    plugin = compile_plugin(Path(__file__).parents[1] / "accuracy/forgetful_relu.c", folder)
    done = tercel("edit", "m.onnx", "--plugin", plugin, "--output", plugin.name, status=2)
    assert "will not write over" in done.stderr


def test_a_report_spares_the_weights_of_a_model_that_cannot_run(tercel, folder):
    model = onnx.load("m.onnx", load_external_data=False)
    model.graph.node[0].op_type = "Unheard"
    Path("m.onnx").write_bytes(model.SerializeToString())
    before = contents(folder)
    tercel("verify", "suite.yaml", "--csv", "weights", status=2)
    assert contents(folder) == before


def test_a_result_keeps_the_link_and_the_permissions_of_the_old_file(tercel, folder):
    Path("old").touch(0o600)
    Path("latest").symlink_to("old")
    Path("case").mkdir()
    tercel(
        "run", "m.onnx", "a.png", "--output", "latest", "--save-case", "case", "--draw", "case/a"
    )
    assert Path("latest").is_symlink()
    assert Path("old").stat().st_mode & 0o777 == 0o600
    assert list(np.load("old")) == ["map", "boxes", "scores"]
    assert sorted(path.name for path in Path("case").iterdir()) == [
        "a",
        "model.onnx",
        "test_data_set_0",
    ]


def test_a_reader_that_leaves_costs_no_file(tercel, folder):
    reader, writer = os.pipe()
    os.close(reader)
    line = [*tercel.command, "run", "m.onnx", "a.png", "--output", "out.npz"]
    subprocess.run(line, stdout=writer, stderr=writer, check=True)
    os.close(writer)
    assert "map" in np.load("out.npz")


@pytest.fixture(scope="module")
def observed(tercel, tmp_path_factory):
    """Runs the command under observer.c, with these of its settings."""
    source = Path(__file__).with_name("observer.c")
    library = compile_plugin(source, tmp_path_factory.mktemp("observer"), "-D_GNU_SOURCE")

    def run(words, **settings):
        environment = {f"OBSERVER_{key.upper()}": str(int(n)) for key, n in settings.items()}
        environment |= {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
        line = [*tercel.command, *words]
        return subprocess.run(
            line,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )

    return run


def counted(done, what):
    return int(re.search(rf"(\d+) {what}", done.stderr)[1])


@pytest.mark.parametrize(
    "line",
    [
        "run m.onnx a.png a.png --output old --draw old.png --save-case case",
        "bench m.onnx a.png --warmup 0 --duration 0 --trace old",
        "compare m.onnx a.png --against wrong.npz --report old --save-case case",
        "verify suite.yaml --csv old --junit old-0.png",
        "edit m.onnx --output old",
        "quantize m.onnx --calibration photos --output old",
    ],
)
def test_a_signal_during_any_write_replaces_nothing(observed, folder, line):
    for name in ("old", "old-0.png"):
        Path(name).write_text("old")
    before, statuses = contents(folder), {signal.SIGINT: 130}
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    for step in range(100):
        number = signals[step % 3]
        done = observed(line.split(), signal=number, flush=max(step - 1, 1))
        if "interrupted" not in done.stderr:
            break
        assert done.returncode == statuses.get(number, -number)
        assert contents(folder) == before
    assert counted(done, "flushes") == step - 2 > 0
    assert Path("old").read_bytes() != b"old"


def test_a_command_that_is_stuck_is_ended_and_leaves_nothing(observed, folder):
    before = contents(folder)
    done = observed(["edit", "m.onnx", "--output", "new"], signal=signal.SIGTERM, flush=1, stall=1)
    assert done.returncode == -signal.SIGTERM
    assert contents(folder) == before


@pytest.mark.parametrize("flag", ["--draw", "--save-case"])
def test_work_grows_in_step_with_the_photos(observed, folder, flag):
    few, many = (observed(["run", "m.onnx", *["a.png"] * n, flag, f"out{n}"]) for n in (20, 200))
    assert (few.returncode, many.returncode) == (0, 0)
    assert 200 < counted(many, "lookups") < 20 * counted(few, "lookups")
    assert len([*folder.glob("out200-*"), *folder.glob("out200/test_data_set_*")]) == 200


@pytest.mark.parametrize("control", ["\n", "\r", "\x1b[2K", "\x85", "\u2028", "\u202e"])
def test_a_name_forges_no_line(tercel, tmp_path, control):
    name = f"a{control}forged"
    model = echo(tmp_path / name, [2], name=name)
    save_case(model.parent, [noise(2)], [-noise(2)])
    csv, page = tmp_path / "rows.csv", tmp_path / "page.html"
    runs = [
        tercel("run", model, status=2),
        tercel("run", model, tmp_path / name / "absent", status=2),
        tercel("compare", model, "--report", page),
        tercel("verify", model.parent, model.parent, "--csv", csv, status=1),
    ]
    for text in [*(done.stdout + done.stderr for done in runs), csv.read_text(), page.read_text()]:
        assert "forged" in text
        assert not re.search(r"[^ -~](\[2K)?forged", text)
