"""Draws Tercel's speed against each peer as bars, in SVG."""

import math
from html import escape

from bench.peers.engines import MODES, TITLES
from bench.peers.figures import Row
from bench.peers.report import threads_title

# These stay apart for colour-blind readers.
COLOURS = {"onnxruntime": "#0072b2", "openvino": "#e69f00", "ncnn": "#009e73"}
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 820, 190, 50, 90, 34
BAR, GAP = 14, 14


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}"'
    return f'<text {place} fill="#222">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


def legend(peers: list[str]) -> list[str]:
    parts = []
    for index, peer in enumerate(peers):
        x = LEFT + 150 * index
        parts += [box(x, 62, 12, 12, COLOURS[peer]), text(x + 18, 72, f"vs {TITLES[peer]}")]
    return parts


def axis(limit: float, scale: float, height: float) -> list[str]:
    step, parts = 0.5 if limit <= 4 else math.ceil(limit / 8), []
    for tick in sorted({1, *(step * index for index in range(int(limit / step) + 1))}):
        x = LEFT + tick * scale
        parts.append(box(x, TOP - 4, 1, height - TOP - BOTTOM + 4, "#777" if tick == 1 else "#ddd"))
        parts.append(text(x, height - BOTTOM + 16, f"{tick:g}x", "middle"))
    return parts


def bars(row: Row, threads: int, y: float, scale: float) -> list[str]:
    ratios = row.speed[threads].ratio
    parts = [text(LEFT - 10, y + BAR * len(ratios) / 2 + 4, row.model, "end")]
    for index, (peer, ratio) in enumerate(ratios.items()):
        top, end = y + BAR * index, LEFT + ratio * scale
        parts.append(box(LEFT, top, end - LEFT, BAR - 2, COLOURS[peer]))
        parts.append(text(end + 5, top + BAR - 4, f"{ratio:.2f}", size=11))
    return parts


def chart(rows: list[Row], mode: str, threads: int, hardware: str) -> str:
    rows = [row for row in rows if row.mode == mode and row.speed and row.speed[threads].ratio]
    ratios = [item for row in rows for item in row.speed[threads].ratio.items()]
    limit = math.ceil(2 * max([1, *(ratio for _, ratio in ratios)])) / 2
    scale = (WIDTH - LEFT - RIGHT) / limit
    height = TOP + BAR * len(ratios) + GAP * len(rows) + BOTTOM
    parts = [
        box(0, 0, WIDTH, height, "#fff"),
        text(LEFT, 26, "Tercel's speed over each peer's (above 1x, Tercel is faster)", size=16),
        text(LEFT, 46, f"The engines {MODES[mode]}, {threads_title(threads)}; {hardware}"),
        *legend([peer for peer in COLOURS if peer in dict(ratios)]),
        *axis(limit, scale, height),
    ]
    y = TOP + GAP / 2
    for row in rows:
        parts += bars(row, threads, y, scale)
        y += BAR * len(row.speed[threads].ratio) + GAP
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])
