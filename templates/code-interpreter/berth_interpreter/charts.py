"""The numbers behind a matplotlib figure, in the shapes that E2B's SDK reads."""

import math
import re
import sys
from typing import Any

POINTS_MAX = 100_000

Chart = dict[str, Any]


def name_of(artist: Any, fallback: str) -> str:
    label = str(artist.get_label() or "")
    return fallback if not label or label.startswith("_") else label


def scale_of(axis: Any) -> str:
    converter = type(axis.converter).__name__
    if "Date" in converter:
        return "datetime"
    return "categorical" if "Category" in converter else str(axis.get_scale())


def value_on(axis: Any, number: float) -> float | str:
    if scale_of(axis) == "datetime":
        return str(sys.modules["matplotlib.dates"].num2date(number).isoformat())
    return float(number)


def titles(axes: Any) -> Chart:
    """A unit is what ends a label in brackets, as in "Time (s)"."""
    chart: Chart = {}
    for name, label in (("x", axes.get_xlabel()), ("y", axes.get_ylabel())):
        unit = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", label)
        chart |= {f"{name}_label": label or None, f"{name}_unit": unit and unit[1]}
    return chart


def point_chart(axes: Any, kind: str, series: list[tuple[str, Any]]) -> Chart:
    if sum(len(points) for _, points in series) > POINTS_MAX:
        return {}
    chart: Chart = titles(axes) | {"type": kind, "elements": []}
    for label, points in series:
        placed = [
            (value_on(axes.xaxis, x), value_on(axes.yaxis, y))
            for x, y in points
            if math.isfinite(x) and math.isfinite(y)
        ]
        chart["elements"].append({"label": label, "points": placed})
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = [value_on(axis, tick) for tick in axis.get_ticklocs()]
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    return chart


def bar_chart(axes: Any, groups: list[Any]) -> Chart:
    elements = []
    for index, group in enumerate(groups):
        lying = group.orientation == "horizontal"
        axis = axes.yaxis if lying else axes.xaxis
        labels = (label.get_text() for label in axis.get_ticklabels())
        ticks = dict(zip(axis.get_ticklocs(), labels, strict=False))
        for bar, value in zip(group.patches, group.datavalues, strict=True):
            middle = bar.get_center()[1 if lying else 0]
            near = [label for place, label in ticks.items() if abs(place - middle) < 0.5]
            elements.append(
                {
                    "label": near[0] if len(near) == 1 else f"{middle:g}",
                    "group": name_of(group, f"Group {index}"),
                    "value": float(value),
                }
            )
    return titles(axes) | {"type": "bar", "elements": elements}


def pie_chart(wedges: list[Any]) -> Chart:
    elements = [
        {
            "label": wedge.get_label(),
            "angle": float(wedge.theta2 - wedge.theta1),
            "radius": float(wedge.r),
        }
        for wedge in wedges
    ]
    return {"type": "pie", "elements": elements}


def of_type(artists: Any, name: str) -> list[Any]:
    return [artist for artist in artists if type(artist).__name__ == name]


def describe_axes(axes: Any) -> Chart:
    chart: Chart = {}
    if wedges := of_type(axes.patches, "Wedge"):
        chart = pie_chart(wedges)
    elif groups := of_type(axes.containers, "BarContainer"):
        chart = bar_chart(axes, groups)
    elif clouds := of_type(axes.collections, "PathCollection"):
        dots = [(name_of(each, f"Group {n}"), each.get_offsets()) for n, each in enumerate(clouds)]
        chart = point_chart(axes, "scatter", dots)
    elif axes.lines:
        lines = [
            (name_of(each, f"Line {n}"), each.get_xydata()) for n, each in enumerate(axes.lines)
        ]
        chart = point_chart(axes, "line", lines)
    return {"type": "unknown", "title": axes.get_title() or None, "elements": []} | chart


def describe_figure(figure: Any) -> Chart:
    charts = [describe_axes(axes) for axes in figure.axes]
    if len(charts) == 1:
        return charts[0]
    title = figure.texts[0].get_text() if figure.texts else None
    return {"type": "superchart", "title": title, "elements": charts}
