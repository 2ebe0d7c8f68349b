"""Turns rounds into figures. A ratio is the median of the rounds' own ratios."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from bench.peers.measure import Measurement, Series

MAIN_PEERS = ("onnxruntime", "openvino")


@dataclass
class Speed:
    """On one number of threads, by engine. A ratio above 1 means that Tercel is faster."""

    ms: dict[str, float]
    ratio: dict[str, float]
    ratio_to_faster: float | None
    """Against whichever of ONNX Runtime and OpenVINO is faster."""
    ratio_range: tuple[float, float] | None
    peak_gflops: float
    share_of_peak: dict[str, float]


@dataclass
class Row:
    model: str
    mode: str
    gflop: float | None = None
    agrees: bool = False
    """With at least one peer, and with itself on other threads and batches."""
    speed: dict[int, Speed] = field(default_factory=dict)
    load_ms: dict[str, float] = field(default_factory=dict)
    peak_mib: dict[str, float] = field(default_factory=dict)
    scaling: dict[str, float] = field(default_factory=dict)
    """The speed on the most threads over that on the fewest."""
    batch_cost: float | None = None
    """Tercel's time per image in a batch over its time for one image."""
    raw: Measurement = field(default_factory=Measurement)


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def speed(series: list[Series], peaks: list[float], gflop: float | None) -> Speed:
    """A peer whose outputs differ has a time but no ratio, since it did other work."""
    ours, *peers = series
    ms = {one.engine: median(one.ms) for one in series}
    rounds = {peer.engine: ratios(peer.ms, ours.ms) for peer in peers if peer.agrees}
    ratio = {engine: median(values) for engine, values in rounds.items()}
    faster = min((e for e in MAIN_PEERS if e in ratio), key=ratio.__getitem__, default=None)
    if faster and any(e not in ratio and ms[e] < ms[faster] for e in MAIN_PEERS if e in ms):
        faster = None  # The ratio to the slower one would flatter.
    return Speed(
        ms,
        ratio,
        ratio[faster] if faster else None,
        (min(rounds[faster]), max(rounds[faster])) if faster else None,
        median(peaks),
        {
            one.engine: median(ratios([1e3 * gflop / ms for ms in one.ms], peaks))
            for one in series
            if gflop
        },
    )


def summarise(model: str, mode: str, gflop: float | None, raw: Measurement) -> Row:
    row = Row(model, mode, gflop, raw=raw)
    singles = {(one.engine, one.threads): one for one in raw.series if one.batch == 1}
    fewest, most = min(raw.peak_gflops), max(raw.peak_gflops)
    for threads, peaks in raw.peak_gflops.items():
        row.speed[threads] = speed(
            [s for s in singles.values() if s.threads == threads], peaks, gflop
        )
    for (engine, threads), one in singles.items():
        if threads == most:
            row.load_ms[engine], row.peak_mib[engine] = median(one.load_ms), one.peak_mib
            if fewest < most:
                row.scaling[engine] = median(ratios(singles[engine, fewest].ms, one.ms))
    for one in raw.series:
        if one.batch > 1:
            row.batch_cost = median(ratios(one.ms, singles["tercel", most].ms)) / one.batch
    confirmed = any(one.agrees for one in raw.series if one.engine != "tercel")
    row.agrees = confirmed and all(one.agrees for one in raw.series if one.engine == "tercel")
    return row
