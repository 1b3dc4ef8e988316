#!/usr/bin/env python3
"""Writes a C array of `struct db_migration` from files named NNNN_name.sql.

usage: embed_migrations.py SYMBOL.c FILE...
"""

import re
import sys
from pathlib import Path


def number_of(path: Path) -> int:
    match = re.fullmatch(r"(\d{4})_\w+\.sql", path.name)
    if not match:
        sys.exit(f"{path}: a migration is named NNNN_name.sql")
    return int(match[1])


def c_string(data: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def main() -> None:
    output, *names = sys.argv[1:]
    symbol = Path(output).stem
    paths = sorted(map(Path, names), key=number_of)
    if [number_of(path) for path in paths] != list(range(1, len(paths) + 1)):
        sys.exit(f"{symbol}: migrations are numbered from 0001, with no gap or repeat")
    entries = "".join(f"    {{{number_of(p)}, {c_string(p.read_bytes())}}},\n" for p in paths)
    Path(output).write_text(
        f'#include "lib/db/db.h"\n\nconst struct db_migration {symbol}[] = {{\n'
        f"{entries}    {{0}},\n}};\n"
    )


if __name__ == "__main__":
    main()
