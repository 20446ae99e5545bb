"""Run with `pytest examples/own_rtl`. Installing popcheck provides the fixture."""


def test_the_layer_equals_its_matrix(popcheck_bench):
    report = popcheck_bench.verify("dut.toml")

    assert report.latency_cycles == 3


def test_the_layer_passes_our_own_cocotb_tests(popcheck_bench):
    popcheck_bench.cocotb("dut.toml", "layer_cases.py")
