"""The steps of --measure. Each adds to a table, in float16 at batch 1."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from bench.files import replace_file
from bench.gpu_check import layers, speed
from bench.gpu_check.machine import Failed, Machine, Skipped
from bench.gpu_check.step import Step
from bench.models import FAMILIES

Row = Mapping[str, object]
HALF = ("--precision", "fp16")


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


def model_named(text: str) -> Model:
    if text in FAMILIES:
        return Model(text, partial(speed.generate, family=text))
    path = Path(text).resolve()
    if not path.is_file():
        raise ValueError(f"{text} is neither a file nor one of {', '.join(FAMILIES)}")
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
    found = speed.bench(machine, model.file(machine), *HALF)
    row = {"model": model.name, "load_ms": round(found["load_ms"])}
    row |= {f"{key}_ms": round(found["latency_ms"][key], 3) for key in ("median", "p99")}
    tables.add("models.csv", [row])
    return speed.timing(found)


def kernels(machine: Machine, tables: Tables, model: Model) -> str:
    machine.require_card()
    if not find_spec("torch"):
        raise Skipped("PyTorch is not installed")
    arguments = model.file(machine), machine.device
    found = json.loads(machine.python_with_tercel("bench.gpu_check.timeline", *arguments))
    total = {"kernel": "whole run", "launches": "", "us": round(1e3 * found["ms"], 1)}
    tables.add("kernels.csv", ({"model": model.name} | row for row in [total, *found["kernels"]]))
    return f"{found['ms']:.3f} ms with its tensors on the GPU"


def candidates(machine: Machine, tables: Tables, model: Model, file: str, *flags: str) -> str:
    machine.require_card()
    command = ["bin/tercel", "bench", str(model.file(machine)), "--device", machine.device, *HALF]
    command += ["--tune", "--verbose", "--duration", "1", "--json", *flags]
    result, log = machine.run(*command, environment=machine.tercel_environment())
    if not (rows := layers.rows(model.name, log)):
        raise Failed(f"no layer was timed\n{log}")
    tables.add(file, rows)
    found = json.loads(result)
    return f"{len(rows)} layers in {found['load_ms'] / 1e3:.0f} s; then {speed.timing(found)}"


def precompiled(machine: Machine, tables: Tables, model: Model) -> str:
    """Only so is cuBLASLt timed on a pointwise layer whose epilogue cuDNN could compile."""
    return candidates(machine, tables, model, "layers.csv", "--disable", "compiled-fusions")


def compiled(machine: Machine, tables: Tables, model: Model) -> str:
    return candidates(machine, tables, model, "compiled-layers.csv")


CARD_FILES = {"description": "device.json", "launches": "launches.csv", "copies": "copies.csv"}
# The quickest come first, since a time limit costs the last steps.
FOR_EACH_MODEL = {
    "speed": (whole, 15),
    "kernels": (kernels, 30),
    "layers": (precompiled, 60),
    "compiled layers": (compiled, 600),
}


def steps(names: Sequence[str], folder: Path) -> list[Step]:
    tables, models = Tables(folder.resolve()), [model_named(name) for name in names]
    return [
        Step(task, partial(card, tables=tables, task=task, file=file), 20)
        for task, file in CARD_FILES.items()
    ] + [
        Step(f"{subject} of {model.name}", partial(run, tables=tables, model=model), budget)
        for subject, (run, budget) in FOR_EACH_MODEL.items()
        for model in models
    ]
