"""Starts `tests.training.job` as processes that talk over loopback."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

TIMEOUT = 1800
LONG = bool(os.environ.get("LONG_TESTS"))
"""Whether to run the forms of these tests that take too long for every change."""
long = pytest.mark.skipif(not LONG, reason="slow; set LONG_TESTS=1")


class Process(subprocess.Popen):
    def __init__(self, arguments, devices, cache):
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        settings = {
            "XLA_FLAGS": re.sub(r"device_count=\d+", f"device_count={devices}", os.environ["XLA_FLAGS"]),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_COMPILATION_CACHE_DIR": str(cache),
        }
        command = [sys.executable, "-m", "tests.training.job", *arguments]
        root = Path(__file__).parents[2]
        super().__init__(command, cwd=root, env=os.environ | settings, stdout=self.log, stderr=self.log)

    def ended(self):
        """Its exit status and all that it printed."""
        self.wait(TIMEOUT)
        self.log.seek(0)
        return self.returncode, self.log.read()

    def result(self):
        status, text = self.ended()
        assert status == 0, text
        return json.loads(text[text.index('{"scalars"') :].splitlines()[0])


@contextlib.contextmanager
def job(workdir, *arguments, processes, devices):
    with socket.create_server(("127.0.0.1", 0)) as free:
        joining = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", f"--processes={processes}"]
    own = [[*joining, f"--process={number}"] for number in range(processes)] if processes > 1 else [[]]
    started = [Process([f"--workdir={workdir}", *arguments, *each], devices, workdir.parent / "cache") for each in own]
    try:
        yield started
    finally:
        for process in started:
            process.kill()
            process.wait()
            process.log.close()


def results(workdir, *arguments, processes, devices):
    with job(workdir, *arguments, processes=processes, devices=devices) as started:
        return [process.result() for process in started]
