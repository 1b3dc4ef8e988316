"""Runs the benchmarks. Each group is a module whose measure() yields figures."""

import argparse
import json
import sys
import time
from pathlib import Path

import calls
import chart
import create
import density
import gateway
import growth
import placement
import sdk
import sleep
import streams
import template_builds
from figure import TABLE_HEADING, Effort

GROUPS = {
    "create": create.measure,
    "calls": calls.measure,
    "density": density.measure,
    "growth": growth.measure,
    "streams": streams.measure,
    "sdk": sdk.measure,
    "sleep": sleep.measure,
    "gateway": gateway.measure,
    "placement": placement.measure,
    "templates": template_builds.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description="Measures Berth.")
    parser.add_argument("--json", action="store_true", help="print a JSON list, not a table")
    parser.add_argument("--quick", action="store_true", help="fewer rounds and smaller files")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw a chart, as SVG")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of: {', '.join(GROUPS)}")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(sorted(unknown))}")

    figures = []
    for group in options.groups or GROUPS:
        print(f"measuring {group}", file=sys.stderr)
        began = time.monotonic()
        figures += list(GROUPS[group](Effort(options.quick)))
        print(f"that took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if options.chart:
        options.chart.write_text(chart.draw(figures))
    if options.json:
        print(json.dumps([figure.as_json() for figure in figures], indent=2))
    else:
        print(TABLE_HEADING, *(figure.as_row() for figure in figures), sep="\n")


if __name__ == "__main__":
    main()
