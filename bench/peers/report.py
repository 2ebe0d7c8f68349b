"""The results as Markdown."""

import re
from collections.abc import Iterable, Mapping

from bench.peers.engines import MODES, TITLES
from bench.peers.figures import Row
from bench.peers.measure import Settings
from bench.peers.subjects import BATCH

LEGEND = """\
With the engines' defaults, Tercel computes in `fast`, and a peer in whatever it chooses.
Times are medians in ms. A ratio is a peer's time over Tercel's, as the median of the rounds'
own ratios; "the faster" is ONNX Runtime or OpenVINO, with the range over the rounds. The share of
peak counts the operations of direct convolution, against float32's peak, so it can exceed 100%.
Loading runs from the file (for ncnn, the converted one) until the model can run, without imports.
Memory is the whole Python process's."""


def escape(text: str) -> str:
    return re.sub(r"([\\`*_<>\[\]|&])", r"\\\1", " ".join(text.split()))


def cell(value: float | None, form: str = "{:.2f}") -> str:
    return "" if value is None else form.format(value)


def duration(ms: float | None) -> str:
    return cell(ms, "{:.0f}" if ms and ms >= 100 else "{:#.3g}").rstrip(".")


def threads_title(threads: int) -> str:
    return f"{threads} thread{'s' * (threads != 1)}"


def table(title: str, lines: list[dict[str, str]]) -> str:
    """Leaves out the empty columns."""
    heads = [head for head in lines[0] if any(line[head] for line in lines)]
    cells = [heads, ["---", *["--:"] * (len(heads) - 1)]]
    cells += [[line[head] for head in heads] for line in lines]
    return f"## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in cells)


def speed_line(row: Row, threads: int) -> dict[str, str]:
    speed = row.speed[threads]
    faster = cell(speed.ratio_to_faster)
    if speed.ratio_range:
        faster = "**{}** ({:.2f} to {:.2f})".format(faster, *speed.ratio_range)
    return {
        "Model": escape(row.model),
        **{title: duration(speed.ms.get(engine)) for engine, title in TITLES.items()},
        **{f"vs {title}": cell(speed.ratio.get(engine)) for engine, title in TITLES.items()},
        "vs the faster": faster,
        "GFLOP": cell(row.gflop, "{:.3g}"),
        "Peak GFLOP/s": f"{speed.peak_gflops:.0f}",
        "Tercel's share": cell(speed.share_of_peak.get("tercel"), "{:.0%}"),
    }


def cost_line(row: Row) -> dict[str, str]:
    return {
        "Model": escape(row.model),
        **{f"{title} ms": duration(row.load_ms.get(name)) for name, title in TITLES.items()},
        **{
            f"{title} MiB": cell(row.peak_mib.get(name), "{:.0f}") for name, title in TITLES.items()
        },
    }


def scaling_line(row: Row) -> dict[str, str]:
    has_peer = any(series.engine != "tercel" for series in row.raw.series)
    return {
        "Model": escape(row.model),
        **{f"{title} speed-up": cell(row.scaling.get(name)) for name, title in TITLES.items()},
        f"Tercel's time per image, batch {BATCH} over 1": cell(row.batch_cost),
        "Rounds": str(len(row.raw.series[0].ms)),
        "Outputs agree": "yes" if row.agrees else "NO" if has_peer else "no peer ran",
    }


def bullets(items: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- {escape(name)}: {escape(text)}" for name, text in items)


def tables(rows: list[Row], settings: Settings, how: str) -> list[str]:
    fewest, most = settings.threads[0], settings.threads[-1]
    parts = [
        table(f"Speed {how}, on {threads_title(n)}", [speed_line(row, n) for row in rows])
        for n in reversed(settings.threads)
    ]
    title = f"Load time and peak memory {how}, on {threads_title(most)}"
    parts.append(table(title, [cost_line(row) for row in rows]))
    title = f"Scaling from {fewest} to {most} threads" if fewest < most else "Checks"
    return [*parts, table(f"{title} {how}", [scaling_line(row) for row in rows])]


def markdown(rows: list[Row], settings: Settings, machine: Mapping[str, str]) -> str:
    parts = ["# Tercel and its peers on the CPU", bullets(machine.items()), LEGEND]
    for mode in settings.modes:
        if measured := [row for row in rows if row.speed and row.mode == mode]:
            parts += tables(measured, settings, MODES[mode])
    if notes := [(f"{row.model}, {row.mode}", note) for row in rows for note in row.raw.notes]:
        parts += ["## Notes", bullets(notes)]
    return "\n\n".join(parts) + "\n"


def progress(row: Row) -> str:
    """A row in plain text, for while the others are being measured."""
    lines = []
    for threads, speed in row.speed.items():
        times = [
            f"{TITLES[engine]} {duration(ms)} ms{cell(speed.ratio.get(engine), ' ({:.2f}x)')}"
            for engine, ms in speed.ms.items()
        ]
        lines.append(f"{row.model}, {row.mode}, {threads_title(threads)}: {', '.join(times)}")
    return "\n".join(lines + [f"{row.model}: {note}" for note in row.raw.notes])
