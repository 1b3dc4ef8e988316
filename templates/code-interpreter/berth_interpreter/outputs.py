"""Turns a kernel's messages into the lines that E2B's SDK reads."""

import time
from typing import Any

Line = dict[str, Any]

TABLE_TYPE = "application/vnd.berth.table+json"
CHART_TYPE = "application/vnd.berth.chart+json"
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    TABLE_TYPE: "data",
    CHART_TYPE: "chart",
}


def error_line(name: str, value: str, traceback: str = "") -> Line:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result_line(formats: dict[str, Any], is_main: bool) -> Line:
    line = {FIELDS[kind]: value for kind, value in formats.items() if kind in FIELDS}
    extra = {kind: value for kind, value in formats.items() if kind not in FIELDS}
    # E2B gives a string without the quotes of its repr().
    text = line.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        line["text"] = text[1:-1]
    return line | {"type": "result", "is_main_result": is_main, "extra": extra or None}


def line_for(kind: str, content: dict[str, Any]) -> Line | None:
    match kind:
        case "stream":
            return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
        case "execute_result" | "display_data":
            return result_line(content["data"], kind == "execute_result")
        case "error":
            return error_line(content["ename"], content["evalue"], "\n".join(content["traceback"]))
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    return None
