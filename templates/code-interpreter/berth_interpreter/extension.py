"""What runs inside each kernel, as an IPython extension."""

import contextlib
import json
import random
import sys
from typing import Any

from berth_interpreter.charts import describe_figure
from berth_interpreter.environment import Environment
from berth_interpreter.outputs import CHART_TYPE, TABLE_TYPE

TABLE_CELLS_MAX = 100_000


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing, so that a kernel which never uses the library does not wait for it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def describe_table(table: Any) -> dict[str, list[Any]]:
    options = {"date_format": "iso", "double_precision": 15, "default_handler": str}
    rows = json.loads(table.to_json(orient="values", **options))
    return {str(name): [row[index] for row in rows] for index, name in enumerate(table.columns)}


def further_formats(value: Any) -> dict[str, Any]:
    if is_a(value, "pandas", "DataFrame") and value.size <= TABLE_CELLS_MAX:
        return {TABLE_TYPE: describe_table(value)}
    if is_a(value, "matplotlib.figure", "Figure"):
        return {CHART_TYPE: describe_figure(value)}
    if isinstance(value, dict | list):
        return {"application/json": value}
    return {}


def reseed() -> None:
    """Every sandbox of the template has this same kernel, and would draw the same numbers."""
    random.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def load_ipython_extension(shell: Any) -> None:
    environment = Environment()
    plain_format = shell.display_formatter.format

    # Not a formatter of its own, since matplotlib removes all others for its figures.
    def format_value(value: object, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        formats, metadata = plain_format(value, **options)
        # What cannot be described is still shown.
        with contextlib.suppress(Exception):
            if formats:
                formats = json.loads(json.dumps(further_formats(value), allow_nan=False)) | formats
        return formats, metadata

    def before_cell(_: object) -> None:
        request = shell.kernel.get_parent()["metadata"]
        if request.get("reseed"):
            reseed()
        environment.enter_cell(request.get("variables", {}))

    shell.display_formatter.format = format_value
    shell.events.register("pre_run_cell", before_cell)
    shell.events.register("post_run_cell", lambda _: environment.leave_cell())
