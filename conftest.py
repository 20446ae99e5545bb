"""Fixtures and options for `pytest tb/`."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from popcheck.scripts import tools

collect_ignore = ["src"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--sim", choices=("verilator", "icarus"), default="verilator")
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def shared():
    """The folder of public models and data. CI must have it; elsewhere its tests skip."""
    folder = os.environ.get("POPCHECK_DATA")
    if not folder:
        stop = pytest.fail if os.environ.get("POPCHECK_REQUIRE_DATA") else pytest.skip
        stop("POPCHECK_DATA does not name the folder of public models and data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def sim(request):
    """The simulator's name."""
    return request.config.getoption("--sim")


@pytest.fixture(scope="session")
def simulator(sim):
    return tools.simulator(sim)
