"""Fixtures and options for `pytest tb/`."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from popcheck.scripts import tools

collect_ignore = ["src"]
_BROWSERS = ("google-chrome", "chromium", "chromium-browser")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--sim", choices=("verilator", "icarus"), default="verilator")
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--nightly", action="store_true", help="also run those marked nightly")
    parser.addoption("--seeds", type=int, default=2, help="on which each right design must pass")


def pytest_collection_modifyitems(config, items):
    for mark in (mark for mark in ("slow", "nightly") if not config.getoption(f"--{mark}")):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(mark)])
        items[:] = [item for item in items if not item.get_closest_marker(mark)]


@pytest.fixture(scope="session")
def shared():
    """The folder of public models and data. CI must have it; elsewhere its tests skip."""
    folder = os.environ.get("POPCHECK_DATA")
    if not folder:
        stop = pytest.fail if os.environ.get("POPCHECK_REQUIRE_DATA") else pytest.skip
        stop("POPCHECK_DATA does not name the folder of public models and data")
    return Path(folder).resolve()


def _shown(program, profile, page):
    quiet = ["background-networking", "component-update", "sync", "gpu", "quic"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += [f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [program, *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """A function from a page's path to its DOM, once its scripts have run.

    A browser on PATH need not start: Ubuntu's AppArmor allows Chrome a sandbox, but not Chromium.
    """
    page, tried = tmp_path_factory.mktemp("browser") / "page.html", []
    page.write_text("<body><script>document.body.textContent = 6 * 7 + ' shown'</script>")
    for program in filter(None, map(shutil.which, _BROWSERS)):
        show = partial(_shown, program, tmp_path_factory.mktemp("profile"))
        try:
            if "42 shown" in show(page):
                return show
            tried.append(f"{program} shows nothing")
        except (OSError, subprocess.SubprocessError) as error:
            tried.append(f"{program}: {getattr(error, 'stderr', None) or error}")
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    stop("; ".join([f"none of {', '.join(_BROWSERS)} is on PATH and starts", *tried]))


@pytest.fixture(scope="session")
def sim(request):
    """The simulator's name."""
    return request.config.getoption("--sim")


@pytest.fixture(scope="session")
def seeds(request):
    return range(request.config.getoption("--seeds"))


@pytest.fixture(scope="session")
def simulator(sim):
    return tools.simulator(sim)
