"""Measurements by name, saved as each one finishes."""

import json

from solomix.io.atomic import write_text


def load(path):
    return json.loads(path.read_text()) if path.exists() else {}


def save(path, name, result):
    write_text(path, json.dumps(load(path) | {name: result}, indent=1) + "\n")
