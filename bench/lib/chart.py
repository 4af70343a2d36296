"""A bar chart of query times, as SVG."""

from __future__ import annotations

from collections.abc import Mapping

COLORS = ("#8c96a3", "#e0a458", "#2f6db5")
LABEL_WIDTH, BAR_WIDTH, WIDTH = 130, 500, 720
BAR_HEIGHT, GAP, LEGEND_HEIGHT = 13, 10, 34


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, color: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR_HEIGHT - 1}" fill="{color}"/>'


def draw_chart(times: Mapping[str, Mapping[str, float]]) -> str:
    """One group of bars for each query, from its seconds on each engine."""
    longest = max(seconds for row in times.values() for seconds in row.values())
    parts = []
    for i, (engine, color) in enumerate(zip(next(iter(times.values())), COLORS)):
        x = LABEL_WIDTH + 110 * i
        parts += [bar(x, 8, 12, color), text(x + 18, 18, engine)]

    y = LEGEND_HEIGHT
    for query, row in times.items():
        parts.append(text(LABEL_WIDTH - 8, y + BAR_HEIGHT * len(row) / 2 + 4, query, "end"))
        for seconds, color in zip(row.values(), COLORS):
            width = max(1.0, BAR_WIDTH * seconds / longest)
            parts.append(bar(LABEL_WIDTH, y, width, color))
            parts.append(text(LABEL_WIDTH + width + 5, y + 10, f"{1000 * seconds:.0f} ms"))
            y += BAR_HEIGHT
        y += GAP

    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}"',
            '     font-family="sans-serif" font-size="11">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
