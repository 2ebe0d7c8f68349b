"""Measures one model. Engines and thread counts take turns, so that all meet the same noise."""

import itertools
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.peers.agreement import disagreement, rough_disagreement
from bench.peers.engines import FLOAT32, TITLES, Array, key_of
from bench.peers.process import Failed, Worker
from bench.peers.subjects import BATCH, Subject, for_ncnn


@dataclass(frozen=True)
class Settings:
    build: Path
    fma_peak: Path
    peers: list[str]
    modes: list[str]
    threads: list[int]
    """Ascending. Loading and batches are compared on the last."""
    seconds: float
    rounds: int
    loads: int
    batch_limit: float


@dataclass
class Series:
    """What one engine did on one number of threads. `ms` and `cores` have an entry a round."""

    engine: str
    threads: int
    batch: int = 1
    load_ms: list[float] = field(default_factory=list)
    first_run_ms: float = 0
    ms: list[float] = field(default_factory=list)
    cores: list[float] = field(default_factory=list)
    idle_mib: float = 0
    peak_mib: float = 0
    agrees: bool = True


@dataclass
class Measurement:
    series: list[Series] = field(default_factory=list)
    peak_gflops: dict[int, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    tercel_failed: bool = False


class Contest:
    """The first series is Tercel's, and the others' outputs are compared with its."""

    def __init__(
        self, subject: Subject, mode: str, settings: Settings, scratch: Path, stack: ExitStack
    ):
        self.result = Measurement()
        self._subject, self._mode, self._settings = subject, mode, settings
        self._scratch, self._stack = scratch, stack
        self._entries: list[tuple[Series, Path, Worker]] = []
        self._expected: list[Array] = []

    def enter_engines(self) -> None:
        subject = self._subject
        self._save_inputs(1)
        for engine in ["tercel", *self._settings.peers]:
            with self._dropping_on_failure(engine):
                model = subject.model if engine == "tercel" else subject.twin
                model = for_ncnn(subject) if engine == "ncnn" else model
                for threads in self._settings.threads:
                    self._enter(Series(engine, threads), model)

    def enter_batch(self) -> None:
        threads, limit = self._settings.threads[-1], self._settings.batch_limit
        single = next(series for series in self.result.series if series.threads == threads)
        if not self._subject.batched:
            return
        if BATCH * single.first_run_ms > 1e3 * limit:
            self._note(f"batch {BATCH} is left out: a run would exceed --batch-limit {limit:g}")
            return
        self._save_inputs(BATCH)
        try:
            self._enter(Series("tercel", threads, BATCH), self._subject.batched)
        except Failed as error:
            self.result.tercel_failed = True
            self._note(f"Tercel at batch {BATCH}: {error}")

    def time_rounds(self) -> None:
        end = time.monotonic() + self._settings.seconds
        for done in itertools.count():
            if done >= self._settings.rounds and time.monotonic() >= end:
                return
            for threads in self._settings.threads:
                peak = float(subprocess.check_output([self._settings.fma_peak, str(threads)]))
                self.result.peak_gflops.setdefault(threads, []).append(peak)
            # Rivals are neighbours in time, and the order flips so that drift favours none.
            order = sorted(self._entries, key=lambda entry: (entry[0].threads, -entry[0].batch))
            for series, _, worker in reversed(order) if done % 2 else order:
                with self._dropping_on_failure(series.engine):
                    answer = worker.ask()
                    series.ms.append(answer["ms"])
                    series.cores.append(answer["cores"])
                    series.peak_mib = answer["peak_mib"]

    def time_loads(self) -> None:
        """Each in a new process, where nothing is warm but the file."""
        for _, (series, model, _) in itertools.product(range(self._settings.loads), self._entries):
            if (series.threads, series.batch) == (self._settings.threads[-1], 1):
                with self._dropping_on_failure(series.engine):
                    worker = self._start(series, model)
                    with closing(worker):
                        series.load_ms.append(worker.answer()["ms"])

    def _save_inputs(self, batch: int) -> None:
        feed = {name: repeat(array, batch) for name, array in self._subject.feed.items()}
        np.savez(self._scratch / f"batch{batch}.npz", allow_pickle=False, **feed)

    def _start(self, series: Series, model: Path) -> Worker:
        inputs = self._scratch / f"batch{series.batch}.npz"
        engine = key_of(series.engine, self._mode)
        return Worker(self._settings.build, engine, model, inputs, series.threads)

    def _enter(self, series: Series, model: Path) -> None:
        worker = self._stack.enter_context(closing(self._start(series, model)))
        series.idle_mib = worker.answer()["idle_mib"]
        file = self._scratch / "outputs.npz"
        series.first_run_ms = worker.ask(outputs=str(file))["ms"]
        with np.load(file) as archive:
            outputs = list(archive.values())
        self._expected = self._expected or outputs
        expected = [repeat(array, series.batch) for array in self._expected]
        judge = disagreement if self._mode == FLOAT32 else rough_disagreement
        if difference := judge(outputs, expected, self._subject.ranked):
            series.agrees = False
            who = TITLES[series.engine] + (f" at batch {BATCH}" if series.batch > 1 else "")
            self._note(f"{who} disagrees with Tercel's first run: {difference}")
        self._entries.append((series, model, worker))
        self.result.series.append(series)

    @contextmanager
    def _dropping_on_failure(self, engine: str) -> Iterator[None]:
        try:
            yield
        except Failed as error:
            if engine == "tercel":
                raise Failed(f"Tercel: {error}") from error
            self._note(f"{TITLES[engine]} is left out: {error}")
            self._entries = [entry for entry in self._entries if entry[0].engine != engine]
            self.result.series = [entry[0] for entry in self._entries]

    def _note(self, text: str) -> None:
        if text not in self.result.notes:
            self.result.notes.append(text)


def repeat(array: Array, batch: int) -> Array:
    return array if batch == 1 else np.concatenate([array] * batch)


def measure(subject: Subject, mode: str, settings: Settings) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        contest = Contest(subject, mode, settings, Path(scratch), stack)
        contest.enter_engines()
        contest.enter_batch()
        contest.time_rounds()
        contest.time_loads()
        return contest.result
