"""ABC's equivalence checker, which merges equal gates from the inputs up.

That suits arithmetic that was rewritten in small steps, and that is too wide for a BDD.
"""

import os
import tempfile
from pathlib import Path

from popcheck.tb.formal.prover.gates import Gates
from popcheck.tb.sim.processes import finish

_SECONDS = 60


def never_true(gates: Gates, goal: int, abc: Path) -> bool:
    """False if ABC finds a case, or gives up."""
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        (Path(name) / "goal.aig").write_bytes(aiger(gates, goal))
        log = Path(name) / "abc.log"
        finish(
            [abc, "-s", "-q", f"&r goal.aig; &cec -m -T {_SECONDS}"], Path(name), log, os.environ
        )
        return "Networks are equivalent" in log.read_text(errors="replace")


def aiger(gates: Gates, goal: int) -> bytes:
    """The binary AIGER format: variables first, then each gate as two differences."""
    nodes = sorted(set(gates.cone([goal])) - {0})
    pairs = {node: pair for node in nodes if (pair := gates.fanins[node])}
    inputs = [node for node in nodes if node not in pairs]
    numbers = {node: 2 * at for at, node in enumerate([0, *inputs, *pairs])}
    head = f"aig {len(nodes)} {len(inputs)} 0 1 {len(pairs)}\n{numbers[goal >> 1] | goal & 1}\n"
    found = bytearray(head.encode())
    for node, pair in pairs.items():
        low, high = sorted(numbers[bit >> 1] | bit & 1 for bit in pair)
        for gap in (numbers[node] - high, high - low):
            while gap > 127:
                found.append(gap & 127 | 128)
                gap >>= 7
            found.append(gap)
    return bytes(found)
