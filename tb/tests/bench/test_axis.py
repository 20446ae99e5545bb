"""The cocotb components, and the launcher's refusal to pass a run that proved nothing."""

import pytest

from popcheck.rtl.generate.folder import handwritten
from popcheck.tb.sim.simulator import Sources, build, run_cases


@pytest.fixture
def fifo(simulator):
    return build(simulator, Sources("popcheck_fifo", handwritten({"popcheck_fifo"}), public=True))


def test_the_components_pass_good_streams_and_fail_bad_ones(fifo, tmp_path):
    only = r"1 of 7 cocotb tests failed \['a_broken_rule_fails_a_test_that_never_asks'\]"
    with pytest.raises(AssertionError, match=only):
        run_cases(fifo, "popcheck.tb.tests.bench.axis_cases", tmp_path)


def test_a_run_of_no_tests_fails(fifo, tmp_path):
    with pytest.raises(AssertionError, match="0 of 0 cocotb tests"):
        run_cases(fifo, "popcheck.tb.sim.trace", tmp_path)
