"""Most tests are not about the long run, and would spend most of their time in it."""

import signal

import pytest

from popcheck.tb.stimulus import plan
from popcheck.tb.targets import host

# A shell's `&` and `nohup` ignore these, and so would the children that some tests send them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def brief_long_runs(request, monkeypatch):
    if "whole_long_runs" not in request.fixturenames:
        monkeypatch.setattr(plan, "_WHOLE_LONG_RUN", 2e4)
        monkeypatch.setattr(plan, "_LONG_RUN", 1e4)
        monkeypatch.setattr(plan, "_PAUSE", 0)


@pytest.fixture
def whole_long_runs():
    """Ask for this to get the runs that users do."""


@pytest.fixture(autouse=True)
def drivers_only_when_slow(request, monkeypatch):
    """Each `verify` of a folder would compile its driver. The drivers have tests of their own."""
    if not request.config.getoption("--slow"):
        monkeypatch.setattr(host, "check_drivers", lambda *_: (None, []))
