"""The steps of --measure. Each adds to a table, in float16 at batch 1."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import onnx

from bench.files import replace_file
from bench.gpu_check import comparison, layers, networks, speed
from bench.gpu_check.machine import Failed, Machine, Skipped
from bench.gpu_check.step import Step
from bench.models import FAMILIES
from bench.models.files import write_message

Row = Mapping[str, object]


@dataclass
class Tables:
    """CSV files in one folder, each rewritten whenever it grows."""

    folder: Path
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))

    def add(self, name: str, rows: Iterable[Row]) -> None:
        self.rows[name] += rows
        text = io.StringIO()
        table = csv.DictWriter(text, list(self.rows[name][0]), lineterminator="\n")
        table.writeheader()
        table.writerows(self.rows[name])
        replace_file(self.folder / name, text.getvalue().encode())


@dataclass(frozen=True)
class Model:
    name: str
    file: Callable[[Machine], Path]


def unpacked(machine: Machine, name: str) -> Path:
    machine.require_card()
    source, whole = networks.packed(machine.folder, name), machine.folder / "timed" / f"{name}.onnx"
    if not source.is_file():
        raise Skipped("it was not packed")
    if not whole.is_file():
        networks.refill(model := onnx.load(source))
        write_message(whole, model)
    return whole


def model_named(text: str) -> Model:
    if text in networks.EXPORTED + networks.TRAINED:
        return Model(text, partial(unpacked, name=text))
    if text in FAMILIES:
        return Model(text, partial(speed.generate, family=text))
    path = Path(text).resolve()
    if not path.is_file():
        known = ", ".join([*networks.EXPORTED, *networks.TRAINED, *FAMILIES])
        raise ValueError(f"{text} is neither a file nor one of {known}")
    return Model(path.parent.name if path.stem == "model" else path.stem, lambda _: path)


def card(machine: Machine, tables: Tables, task: str, file: str) -> str:
    machine.require_card()
    environment = machine.tercel_environment() | machine.as_gpu_zero()
    text = machine.run("bin/measure-card", task, environment=environment)[0]
    replace_file(tables.folder / file, text.encode())
    return file


def whole(machine: Machine, tables: Tables, model: Model) -> str:
    """From the host's memory and back to it, as `tercel bench` times."""
    machine.require_card()
    loads = speed.loads(machine, model.file(machine))
    latency = loads["second"]["latency_ms"]
    row: dict[str, object] = {"model": model.name}
    row |= {f"{name}_load_ms": round(found["load_ms"]) for name, found in loads.items()}
    row |= {f"{key}_ms": round(latency[key], 3) for key in ("median", "p99")}
    tables.add("models.csv", [row])
    return f"{speed.timing(loads['second'])}; {speed.load_times(loads)}"


def beside_pytorch(machine: Machine, tables: Tables, model: Model) -> str:
    speed.require_pytorch()
    brightest = 255 if model.name == networks.YOLOX else 1
    found = comparison.compare(machine, model.file(machine), brightest)
    summary = f"{found.times or 'not timed'}; {found.differences}"
    if found.times:
        numbers = asdict(found.times) | {"ratio": found.times.ratio} | asdict(found.differences)
        row = {name: "" if value is None else f"{value:.3g}" for name, value in numbers.items()}
        tables.add("pytorch.csv", [{"model": model.name} | row])
    if not found.agrees:
        raise Failed("Tercel and PyTorch do not agree", summary)
    return summary


def kernels(machine: Machine, tables: Tables, model: Model) -> str:
    machine.require_card()
    if not find_spec("torch"):
        raise Skipped("PyTorch is not installed")
    arguments = model.file(machine), machine.device, "--kernels"
    found = json.loads(machine.python_with_tercel("bench.gpu_check.timeline", *arguments))
    total = {"kernel": "whole run", "launches": "", "us": round(1e3 * found["ms"], 1)}
    tables.add("kernels.csv", ({"model": model.name} | row for row in [total, *found["kernels"]]))
    return f"{found['ms']:.3f} ms with its tensors on the GPU"


def candidates(machine: Machine, tables: Tables, model: Model, file: str, disable: str) -> str:
    """Without a cache, so that a layer is timed even if an earlier step has met it."""
    machine.require_card()
    flags = ("--tune", "--verbose", "--duration", "1", "--json", "--disable", disable)
    result, log = machine.tercel_with_log("bench", model.file(machine), *speed.HALF, *flags)
    if not (contests := layers.read_contests(log)):
        raise Failed(f"no layer was timed\n{log}")
    tables.add(file, layers.rows(model.name, contests))
    found = json.loads(result)
    return f"{len(contests)} contests in {found['load_ms'] / 1e3:.0f} s; then {speed.timing(found)}"


def precompiled(machine: Machine, tables: Tables, model: Model) -> str:
    return candidates(machine, tables, model, "layers.csv", "tuning-cache,compiled-fusions")


def compiled(machine: Machine, tables: Tables, model: Model) -> str:
    return candidates(machine, tables, model, "compiled-layers.csv", "tuning-cache")


CARD_FILES = {"description": "device.json", "launches": "launches.csv", "copies": "copies.csv"}
# The quickest come first, since a time limit costs the last steps.
FOR_EACH_MODEL = {
    "speed": (whole, 45),
    "kernels": (kernels, 30),
    "layers": (precompiled, 120),
    "PyTorch's speed": (beside_pytorch, 600),
    "compiled layers": (compiled, 600),
}


def steps(names: Sequence[str], folder: Path) -> list[Step]:
    names = names or networks.EXPORTED + networks.TRAINED + networks.GENERATED
    tables, models = Tables(folder.resolve()), [model_named(name) for name in names]
    return [
        Step(task, partial(card, tables=tables, task=task, file=file), 20)
        for task, file in CARD_FILES.items()
    ] + [
        Step(f"{subject} of {model.name}", partial(run, tables=tables, model=model), budget)
        for subject, (run, budget) in FOR_EACH_MODEL.items()
        for model in models
    ]
