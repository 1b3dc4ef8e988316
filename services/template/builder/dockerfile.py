"""Builds a Dockerfile with buildah, and says on which line it failed.

buildah reads the file. All that is done here is to find where instructions start, since buildah
reports a step's number and not its line, and passes over some that it does not know.
"""

import codecs
import collections
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tools import BUILDAH, POLICY, SCRATCH, BuildError, Message, follow, run

KEYWORDS = {
    *("ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK", "LABEL"),
    *("MAINTAINER", "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"),
}
ESCAPE = re.compile(r"(?:#\s*\w+\s*=.*\n)*?#\s*escape\s*=\s*(\S)", re.IGNORECASE)
QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'|\\."""
QUOTED_OR_HEREDOC = re.compile(rf"(?<!\S)\d*<<(?:-|\s*)((?:{QUOTED}|[^\s<\"'\\])+)(?!\S)|{QUOTED}")
STEP = re.compile(r"(?:\[(\d+)/\d+\] )?STEP (\d+)/(\d+): ")
# buildah keeps no layer for WORKDIR, and leaves the folder to a later step, whose owner may be
# another. This one copies nothing, and so keeps the folder as Docker makes it.
EMPTY_CONTEXT = "keep.workdir"
KEEP_WORKDIR = f"COPY --from={EMPTY_CONTEXT} / /"


class Instruction(NamedTuple):
    line: int
    last_line: int
    keyword: str
    text: str


Stages = list[list[Instruction]]


def fault(line: int, cause: str) -> BuildError:
    return BuildError(f"Dockerfile line {line}: {cause}")


def locate(text: str) -> Iterator[Instruction]:
    escape = found[1] if (found := ESCAPE.match(text)) else "\\"
    lines = enumerate(text.split("\n"), 1)
    start, joined = None, ""
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        start, joined = start or number, joined + line.rstrip().removesuffix(escape)
        if line.rstrip().endswith(escape) or not joined.strip():
            continue
        keyword = joined.split()[0].upper()
        yield Instruction(start, number, keyword, " ".join(joined.split()))
        if keyword in ("RUN", "COPY", "ADD", "ONBUILD"):
            for word in filter(None, QUOTED_OR_HEREDOC.findall(joined)):
                end = re.sub(r"[\"'\\]", "", word)
                if not any(body.lstrip("\t") == end for _, body in lines):
                    raise fault(start, f"no line with only {end[:64]} on it ends the here-document")
        start, joined = None, ""
    if start and joined.strip():
        yield Instruction(start, number, joined.split()[0].upper(), " ".join(joined.split()))


def split_stages(text: str) -> Stages:
    """With KEEP_WORKDIR's place in them, as a second WORKDIR."""
    stages: Stages = []
    for instruction in locate(text):
        keyword, *rest = instruction.text.upper().split()
        for word in (keyword, *rest[: keyword == "ONBUILD"]):
            if word not in KEYWORDS:
                raise fault(instruction.line, f"the instruction {word[:64]} is not supported")
        if keyword == "FROM":
            stages.append([])
        if stages:
            stages[-1] += [instruction] * (2 if keyword == "WORKDIR" else 1)
        elif keyword != "ARG":
            raise fault(instruction.line, f"{keyword} comes before the first FROM")
    if not stages:
        raise BuildError("the Dockerfile has no FROM")
    return stages


def keep_workdirs(text: str, stages: Stages) -> str:
    lines = text.split("\n")
    for end in {each.last_line for stage in stages for each in stage if each.keyword == "WORKDIR"}:
        lines[end - 1] += "\n" + KEEP_WORKDIR
    return "\n".join(lines)


def find_step(stages: Stages, step: re.Match[str]) -> Instruction:
    """Counts from the stage's end, since an image's ONBUILD steps come after FROM."""
    stage_number, number, total = (int(part or 1) for part in step.groups())
    stage = stages[min(stage_number, len(stages)) - 1]
    return stage[0 if number == 1 else max(0, len(stage) - 1 - max(0, total - number))]


def explain(stages: Stages, step: re.Match[str] | None, output: Sequence[str]) -> str:
    if not step:
        return "\n".join(output)[-700:]
    instruction = find_step(stages, step)
    where = f"Dockerfile line {instruction.line}: {instruction.text[:120]}"
    status = re.search(r": exit status (\d+)$", output[-1] if output else "")
    if not status:
        return f"{where}: " + "\n".join(output)[-700:]
    own = [line for line in output if not line.startswith(("subprocess exited", "Error: building"))]
    return f"{where}: exit status {status[1]}; last output:\n" + "\n".join(own)[-600:]


def unpack_context(upload: Path | None) -> Path:
    context = SCRATCH / "context"
    context.mkdir()
    if upload:
        run("unpack the context", "tar", "-xpf", upload, "--no-same-owner", "-C", context)
        upload.unlink()
    return context


def build(recipe: Message, source: bytes, ignored: bytes, upload: Path | None) -> str:
    """Returns the id of the image that `source`, a Dockerfile's bytes, describes."""
    text = source.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    stages = split_stages(text.encode(errors="replace").decode())
    (SCRATCH / "Dockerfile").write_text(keep_workdirs(text, stages), "utf-8", "surrogateescape")
    (SCRATCH / "empty").mkdir()
    options = [
        *(POLICY, "--layers", "--format=docker", "--network=host", "--force-rm", "--retry=1"),
        *(f"--file={SCRATCH}/Dockerfile", f"--iidfile={SCRATCH}/id"),
        "--security-opt=seccomp=unconfined",  # the VM is the boundary
        f"--build-context={EMPTY_CONTEXT}={SCRATCH}/empty",
        f"--tls-verify={not recipe['plain_http']}",
        f"--target={recipe['target']}",
        *(f"--build-arg={name}={value}" for name, value in recipe["args"].items()),
    ]
    if ignored:
        (SCRATCH / "ignored").write_bytes(ignored.removeprefix(codecs.BOM_UTF8))
        options.append(f"--ignorefile={SCRATCH}/ignored")
    step = None
    output: collections.deque[str] = collections.deque(maxlen=12)
    try:
        for line in follow(BUILDAH, "build", *options, unpack_context(upload)):
            if found := STEP.match(line):
                step = found
                output.clear()
            else:
                output.append(line)
    except subprocess.CalledProcessError:
        raise BuildError(explain(stages, step, output)) from None
    return (SCRATCH / "id").read_text().removeprefix("sha256:")
