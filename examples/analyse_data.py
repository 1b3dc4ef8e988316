"""A data analysis: upload a table, sum it up with pandas, and save a plot as revenue.png.

    eval "$(sudo berth env)"
    python analyse_data.py

It needs the template code-interpreter-v1: see docs/interpreter.md.
"""

import base64
import sys
from pathlib import Path

from e2b_code_interpreter import Result, Sandbox

SALES = """\
region,units,price
north,12,9.5
south,30,4.0
north,8,10.0
west,5,20.0
south,10,4.5
"""


def run(sandbox: Sandbox, code: str) -> Result:
    execution = sandbox.run_code(code)
    if execution.error:
        sys.exit(execution.error.traceback)
    return execution.results[-1]


with Sandbox.create(timeout=900) as sandbox:
    sandbox.files.write("sales.csv", SALES)
    table = run(
        sandbox,
        """
import pandas as pd
sales = pd.read_csv("sales.csv").eval("revenue = units * price")
totals = sales.groupby("region", as_index=False).revenue.sum()
totals
""",
    )
    for region, revenue in zip(table.data["region"], table.data["revenue"], strict=True):
        print(f"{region}: {revenue:.2f}")

    # The kernel still has `totals`.
    plot = run(sandbox, "totals.plot.bar(x='region', title='Revenue');")
    Path("revenue.png").write_bytes(base64.b64decode(plot.png))
