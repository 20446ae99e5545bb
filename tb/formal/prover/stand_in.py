"""Prove that a compressor tree and its stand-in give the same outputs in every cycle."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from popcheck.model.datatypes import BIPOLAR
from popcheck.rtl.generate.syntax import Value
from popcheck.tb.formal.prover.circuit import BoxLogic
from popcheck.tb.formal.prover.contracts import holds
from popcheck.tb.formal.prover.flatten import staged
from popcheck.tb.formal.prover.gates import Unprovable, assigned
from popcheck.tb.formal.prover.modules import read_modules
from popcheck.tb.formal.prover.solvers import LITTLE_ROOM, TooHard, by_diagrams
from popcheck.tb.formal.prover.statement import Boxes
from popcheck.tb.formal.prover.words import Words
from popcheck.tb.sim.processes import finish

_COUNTS = Boxes(in_type=BIPOLAR, weight_type=BIPOLAR, agreements=True)


def are_equal(
    text: str, modules: tuple[str, str], parameters: Mapping[str, Value], yosys: Path
) -> bool:
    """Both have the same registers, both count, and both leave the same carry. Else False."""
    given = ", ".join(f".{name}({value})" for name, value in parameters.items())
    pair = "".join(f"{name} #({given}) tree{at} ();\n" for at, name in enumerate(modules))
    script = "read_slang -j 1 --keep-hierarchy --top pair --unroll-limit 100000000 pair.sv"
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name, suppress(Unprovable, TooHard):
        (work := Path(name)).joinpath("pair.sv").write_text(
            f"{text}\nmodule pair;\n{pair}endmodule\n"
        )
        if finish([yosys, "-p", f"{script}; write_json pair.json"], work, work / "log", os.environ):
            return False
        found = read_modules(work / "pair.json")
        one, other = (staged(found, found[cell["type"]]) for cell in found["pair"].cells.values())
        if not (one and other and one[1] == other[1] and _same_carry(one[0], other[0])):
            return False
        return all(_counts(each[0], yosys.with_name("yosys-abc")) for each in (one, other))
    return False


def _counts(tree: BoxLogic, abc: Path) -> bool:
    outputs = {"dot": tree.outputs["count"], "carry": tree.outputs["carry"]}
    return holds(_COUNTS, BoxLogic(tree.module, tree.gates, tree.inputs, outputs), abc)


def _same_carry(one: BoxLogic, other: BoxLogic) -> bool:
    gates = Words()
    ports = {name: gates.variables(len(bits)) for name, bits in one.inputs.items()}
    carries = (
        gates.copy(
            each.gates,
            each.outputs["carry"],
            assigned(each.variables, (b for p in each.inputs for b in ports[p])),
        )
        for each in (one, other)
    )
    order = [bit >> 1 for lane in zip(*ports.values(), strict=True) for bit in lane]
    return by_diagrams(gates, gates.equal(*carries) ^ 1, order, LITTLE_ROOM) is None
