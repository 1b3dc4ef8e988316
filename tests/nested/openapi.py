"""Holds the driver's requests against Firecracker's own description of its API."""

import json
import re
from pathlib import Path

import yaml
from jsonschema import Draft4Validator


def close(schema):
    """The file allows unknown fields, which would let a misspelt one pass."""
    if isinstance(schema, dict):
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
        for part in schema.values():
            close(part)


class Description:
    def __init__(self, path):
        self.whole = yaml.safe_load(Path(path).read_text())
        close(self.whole["definitions"])

    def operation(self, method, path):
        for template, operations in self.whole["paths"].items():
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
                return operations.get(method.lower())
        return None

    def faults(self, method, path, body):
        if not (operation := self.operation(method, path)):
            return ["there is no such operation"]
        schemas = [one["schema"] for one in operation.get("parameters", []) if one["in"] == "body"]
        if bool(schemas) != bool(body):
            return ["it needs a body" if schemas else "it takes no body"]
        if not body:
            return []
        validator = Draft4Validator(schemas[0] | {"definitions": self.whole["definitions"]})
        return [
            f"{one.json_path}: {one.message}" for one in validator.iter_errors(json.loads(body))
        ]


def check(path, lines):
    """Prints its findings, and says whether all is well. Each line is as in_guest.py keeps it."""
    description = Description(path)
    kinds, faults = set(), []
    for line in lines:
        method, target, body = json.loads(f'"{line}"').split(" ", 2)
        kinds.add(f"{method} {target}")
        faults += [f"{method} {target}: {one}" for one in description.faults(method, target, body)]
    print(f"held {len(lines)} different requests against {path}:", ", ".join(sorted(kinds)))
    print("\n".join(faults) or "none disagrees")
    return bool(lines) and not faults
