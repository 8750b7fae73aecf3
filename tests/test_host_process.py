"""The library leaves the program that calls it as it found it."""

import inspect
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import solomix

TESTS = Path(__file__).parent


def test_no_public_function_changes_its_process(tmp_path, stable_audio):
    with tarfile.open(TESTS / "released" / "202ac9b.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    program = [sys.executable, TESTS / "host_program.py", stable_audio]
    changes = json.loads(subprocess.check_output(program, cwd=tmp_path, env=os.environ | threads))
    assert {name: changed for name, changed in changes.items() if changed} == {}
    assert {name for name in solomix.__all__ if inspect.isfunction(getattr(solomix, name))} <= set(changes)
