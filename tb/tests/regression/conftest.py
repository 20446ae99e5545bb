import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from popcheck.rtl.generate.folder import HANDWRITTEN


def _until(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Copy:
    """A copy of popcheck whose RTL a test may break, and the processes started from it."""

    until = staticmethod(_until)

    def __init__(self, path):
        self.path, self.out, self.started = path, path / "out", []
        for name in ("model", "rtl", "tb", "scripts"):
            left_out = shutil.ignore_patterns("tests")
            shutil.copytree(HANDWRITTEN.parent / name, path / "popcheck" / name, ignore=left_out)
        shutil.copy(sys.modules["popcheck"].__file__, path / "popcheck")
        (path / "scratch").mkdir()

    def edit(self, module, old, new):
        file = self.path / f"popcheck/rtl/popcheck_{module}.sv"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def python(self, *words, cwd=None):
        env = os.environ | {"PYTHONPATH": str(self.path), "TMPDIR": str(self.path / "scratch")}
        command = [sys.executable, *map(str, words)]
        self.started.append(subprocess.Popen(command, cwd=cwd or self.path, env=env))
        return self.started[-1]

    def popcheck(self, *words):
        return self.python("-c", "from popcheck.scripts.cli import main; exit(main())", *words)

    def regress(self, matrix, *words):
        (self.path / "matrix.toml").write_text(matrix)
        return self.popcheck("regress", "matrix.toml", "--out", self.out, *words)

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @staticmethod
    def simulator_under(process):
        def look():
            assert process.poll() is None
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if any(word.startswith("+popcheck_job") for word in child.cmdline()):
                        return child

        return _until(look)

    @staticmethod
    def gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True


@pytest.fixture
def copy(tmp_path):
    yield (made := Copy(tmp_path))
    for process in made.started:
        process.kill()
        process.wait()
