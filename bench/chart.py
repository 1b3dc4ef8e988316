"""Draws how far each figure is inside or outside its target, as SVG."""

import math
from collections.abc import Sequence
from html import escape

from figure import Figure

ROW, TOP, LABELS, HALF = 18, 40, 400, 180
DOUBLINGS = 4  # on each side of the target; a longer bar is cut off
COLOURS = {True: "#2a7d4f", False: "#c0392b"}


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(figure: Figure, target: float, y: int) -> str:
    margin = figure.ratio / target if figure.at_least else target / max(figure.ratio, 1e-9)
    length = max(-1, min(1, math.log2(margin) / DOUBLINGS)) * HALF
    box = f'x="{LABELS + HALF + min(0, length):.0f}" y="{y + 3}" width="{max(1, abs(length)):.0f}"'
    shape = f'<rect {box} height="{ROW - 6}" fill="{COLOURS[figure.holds]}"/>'
    return text(LABELS - 10, y + 13, figure.name, "end") + shape


def draw(figures: Sequence[Figure]) -> str:
    targets = [(figure, figure.target) for figure in figures if figure.target is not None]
    width, height = LABELS + 2 * HALF + 30, TOP + ROW * len(targets) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LABELS + HALF / 2, 14, "times worse", "middle"),
        text(LABELS + HALF * 1.5, 14, "times better", "middle"),
    ]
    for step in range(-DOUBLINGS, DOUBLINGS + 1):
        x = LABELS + HALF + step * HALF // DOUBLINGS
        parts.append(text(x, 32, str(2 ** abs(step)) if step else "target", "middle"))
        parts.append(f'<path d="M{x} {TOP}V{height}" stroke="{"#ddd" if step else "black"}"/>')
    parts += [bar(*pair, TOP + ROW * row) for row, pair in enumerate(targets)]
    return "\n".join([*parts, "</svg>", ""])
