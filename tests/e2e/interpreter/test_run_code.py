"""e2b-code-interpreter, at the release for the oldest SDK and at the newest."""

import asyncio
import base64
import json

import pytest

from support import wait_until
from support.http_client import Http

newest_only = pytest.mark.parametrize("interpreter", ["newest"], indirect=True)


def value(box, code, **options):
    execution = box.run_code(code, **options)
    assert not execution.error, execution.error.traceback
    return execution.text


def test_a_new_sandbox_is_warm_and_has_its_own_random_numbers(interpreter):
    draw = "import sys, random, numpy; [random.random(), numpy.random.rand()]"
    drawn = []
    for _ in range(2):
        with interpreter.Sandbox.create(timeout=900) as box:
            first = box.run_code(draw)
            assert first.execution_count == 1
            assert value(box, "{'pandas', 'matplotlib.pyplot'} <= set(sys.modules)") == "True"
            drawn += first.results[0].json
    assert len(set(drawn)) == 4


def test_state_lasts_from_cell_to_cell(box):
    first = box.run_code("x = 20")
    assert (first.text, first.results) == (None, [])
    second = box.run_code("x + 22", language="python")
    assert (second.text, second.execution_count) == ("42", first.execution_count + 1)
    assert value(box, "import os; os.getcwd()") == "/home/user"
    assert value(box, "import asyncio; await asyncio.sleep(0, 'awaited')") == "awaited"


def test_output_comes_while_the_cell_runs(box):
    code = """
import os, sys, time
print("€" * 3, flush=True)
while not os.path.exists("/tmp/seen"):
    time.sleep(0.1)
print("late", file=sys.stderr)
"""
    execution = box.run_code(code, on_stdout=lambda _: box.files.write("/tmp/seen", ""))
    assert ("".join(execution.logs.stdout), "".join(execution.logs.stderr)) == ("€€€\n", "late\n")
    assert "".join(box.run_code("!echo shell").logs.stdout).strip() == "shell"
    assert len("".join(box.run_code("print('x' * 2_000_000)").logs.stdout)) == 2_000_001


def test_an_error_has_its_traceback(box):
    error = box.run_code("def f():\n    return 1 / 0\nf()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback
    assert "\x1b" not in error.traceback
    assert box.run_code("def").error.name == "SyntaxError"
    assert box.run_code("input()").error.name == "StdinNotImplementedError"


def test_variables_come_from_the_sandbox_and_from_the_call(box):
    read = "import os; os.environ['FROM_CREATE'] + os.getenv('OWN', '')"
    assert value(box, read, envs={"FROM_CREATE": "over", "OWN": "'"}) == "over'"
    assert value(box, read) == "één"
    assert value(box, "os.path.exists(os.environ['SSL_CERT_FILE'])") == "True"


def test_a_timeout_interrupts_the_cell_and_keeps_the_state(interpreter, box):
    value(box, "import time; began = False")

    def began():
        with pytest.raises(interpreter.TimeoutException):
            box.run_code("began = True; time.sleep(3000)", timeout=3)
        return value(box, "began") == "True"

    wait_until(began, "a cell that ran before its timeout")


def test_a_table(box):
    code = (
        "import pandas as pd; pd.DataFrame({'a': [1.5, None], 'on': pd.to_datetime(['2020'] * 2)})"
    )
    result = box.run_code(code).results[0]
    assert result.data == {"a": [1.5, None], "on": ["2020-01-01T00:00:00.000"] * 2}
    assert "<table" in result.html
    assert result.is_main_result


def test_a_picture_with_its_numbers(box):
    code = """
import matplotlib.pyplot as plt
plt.plot([1, 2], [3, 5], label="up")
plt.title("Rise"); plt.xlabel("Time (s)")
plt.show()
"""
    (result,) = box.run_code(code).results
    assert base64.b64decode(result.png).startswith(b"\x89PNG")
    chart = result.chart
    assert (chart.type, chart.title, chart.x_unit) == ("line", "Rise", "s")
    assert [(line.label, line.points) for line in chart.elements] == [("up", [(1, 3), (2, 5)])]


@newest_only
def test_other_kinds_of_chart(box):
    code = """
import datetime, matplotlib.pyplot as plt
_, (a, b, c) = plt.subplots(1, 3)
a.bar(["p", "q"], [4, 7]); b.pie([1, 3], labels=["r", "s"])
c.scatter([datetime.date(2020, 1, 2)], [9]);
"""
    bars, pie, dots = box.run_code(code).results[0].chart.elements
    assert [(bar.label, bar.value) for bar in bars.elements] == [("p", 4), ("q", 7)]
    assert [(part.label, part.angle) for part in pie.elements] == [("r", 90), ("s", 270)]
    assert dots.elements[0].points == [("2020-01-02T00:00:00+00:00", 9)]


@newest_only
def test_the_scientific_libraries(box):
    code = """
import pandas, scipy.linalg, sklearn.linear_model
pandas.DataFrame({"x": [0, 1, 2], "y": [1, 3, 5]}).to_excel("/tmp/t.xlsx")
t = pandas.read_excel("/tmp/t.xlsx")
slope = sklearn.linear_model.LinearRegression().fit(t[["x"]], t.y).coef_[0]
[round(slope, 6), round(scipy.linalg.det([[1, 2], [3, 4]]), 6)]
"""
    assert json.loads(value(box, code, timeout=550)) == [2, -2]


def test_contexts_come_and_go(interpreter, box):
    context = box.create_code_context(cwd="/tmp")
    assert (context.id, "/tmp") in [(each.id, each.cwd) for each in box.list_code_contexts()]
    box.restart_code_context(context)
    box.remove_code_context(context)
    with pytest.raises(interpreter.NotFoundException):
        box.run_code("1", context=context)
    with pytest.raises(Exception, match="/absent"):
        box.create_code_context(cwd="/absent")
    with pytest.raises(Exception, match="not javascript"):
        box.run_code("1", language="javascript")


@newest_only
def test_a_context_is_a_kernel_of_its_own_that_can_be_restarted(box):
    value(box, "mine = 1; open('/tmp/beside.py', 'w').write('word = 5')")
    context = box.create_code_context(cwd="/tmp")
    seen = "import beside, os; beside.word, 'mine' in dir(), os.environ['FROM_CREATE']"
    assert value(box, seen, context=context, timeout=550) == "(5, False, 'één')"
    stuck = "print(flush=True)\nimport time; time.sleep(3000)"
    ended = box.run_code(
        stuck, context=context, on_stdout=lambda _: box.restart_code_context(context)
    )
    assert ended.error.name == "KernelDied"
    box.remove_code_context(context)
    assert value(box, "mine") == "1"


@newest_only
def test_a_kernel_that_dies_starts_afresh(interpreter):
    with interpreter.Sandbox.create(timeout=900) as box:
        assert "status 7" in box.run_code("kept = 1; import os; os._exit(7)").error.value
        assert box.run_code("kept", timeout=550).error.name == "NameError"


def test_the_async_sdk_after_a_pause(interpreter):
    async def scenario():
        box = await interpreter.AsyncSandbox.create(timeout=900)
        try:
            await box.run_code("kept = 'yes'")
            await box.pause(request_timeout=600)
            with pytest.raises(interpreter.TimeoutException, match="not found"):
                await box.run_code("kept")
            again = await interpreter.AsyncSandbox.connect(box.sandbox_id, request_timeout=600)
            return (await again.run_code("kept")).text
        finally:
            await box.kill()

    assert asyncio.run(scenario()) == "yes"


@newest_only
def test_no_code_runs_without_a_token(stack, box):
    stranger = Http(stack.url, None)
    by_headers = {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": "49999"}
    for headers in (by_headers, {"Host": box.get_host(49999)}):
        stranger.post("/execute", {"code": "1"}, headers=headers, expect=403)
    own = stack.http.get("/health", headers=by_headers)
    assert own.headers["Content-Security-Policy"] == "sandbox"
    for body in (b"{", b"[]", b"{}", b'{"code": 1}', b'{"code": "", "env_vars": {"a=": ""}}'):
        assert stack.http.post("/execute", data=body, headers=by_headers, expect=400).json[
            "message"
        ]
