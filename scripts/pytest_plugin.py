"""The `popcheck_bench` fixture. Installing popcheck offers it to every pytest run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import popcheck

if TYPE_CHECKING:
    from popcheck.scripts.reports.report import Report


@dataclass(frozen=True)
class PytestBench:
    """Relative paths to `dut.toml` and to cocotb tests start from the test's own folder."""

    folder: Path
    out: Path
    sim: str
    seed: int

    def verify(self, dut: Path | str, data: Any = None, **options: Any) -> "Report":
        """Call `popcheck.verify_dut`, and fail the test unless the design passes."""
        __tracebackhide__ = True
        options = {"out": self.out, "sim": self.sim, "seed": self.seed, **options}
        report = popcheck.verify_dut(self.folder / dut, data, **options)
        if not report.passed:
            cause = report.first_failure or "outputs are missing"
            pytest.fail(f"{report.model}: {cause}\nReplay with waves: {report.replay}")
        return report

    def cocotb(self, dut: Path | str, cases: Path | str) -> None:
        """Run a file of cocotb tests on the design. Fails unless some ran and all passed."""
        popcheck.run_cocotb(self.folder / dut, self.folder / cases, seed=self.seed, sim=self.sim)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("popcheck")
    simulators = ("verilator", "icarus")
    group.addoption("--popcheck-sim", choices=simulators, default="verilator", help="the simulator")
    group.addoption("--popcheck-seed", type=int, default=0, help="settles all that is random")


@pytest.fixture
def popcheck_bench(request: pytest.FixtureRequest, tmp_path: Path) -> PytestBench:
    """Verifies a design that a `dut.toml` describes. Reports go to the test's `tmp_path`."""
    sim, seed = (request.config.getoption(f"--popcheck-{name}") for name in ("sim", "seed"))
    return PytestBench(request.path.parent, tmp_path / "popcheck", sim, seed)
