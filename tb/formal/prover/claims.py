"""Prove one part's claims, or refute one of them. Each call is meant for a process of its own."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.tb.formal.prover import contracts
from popcheck.tb.formal.prover.circuit import BoxLogic, Circuit
from popcheck.tb.formal.prover.control import Doubt, explore
from popcheck.tb.formal.prover.flatten import Flattener
from popcheck.tb.formal.prover.gates import Unprovable
from popcheck.tb.formal.prover.limits import limited
from popcheck.tb.formal.prover.modules import read_modules
from popcheck.tb.formal.prover.parts import Part, circuit_of
from popcheck.tb.formal.prover.refutation import refute
from popcheck.tb.formal.prover.statement import Boxes
from popcheck.tb.formal.prover.trial import RealLogic
from popcheck.tb.formal.prover.values import prove_values
from popcheck.tb.formal.prover.witness import frames_that_show
from popcheck.tb.kinds.base import kind_of
from popcheck.tb.options import Effort
from popcheck.tb.sim.fingerprint import fingerprint

Standing = Literal["proved", "refuted", "undecided"]
STREAMS, VALUES, PROGRESS = "streams", "values", "progress"


@dataclass(frozen=True)
class Claim:
    unit: str
    claim: str
    status: Standing
    seconds: float
    detail: str = ""
    cached: bool = False


@dataclass(frozen=True, eq=False)
class Finding:
    claims: list[Claim]
    resting: Ints | None = None  # the part's levels, if its streams are proved
    waves: dict[str, Array] = field(default_factory=dict)  # of a refutation
    frames: Ints | None = None  # of the whole network, that show the same in simulation
    entangled: bool = False  # it could not be cut out, so only the whole can be refuted


@dataclass(frozen=True, eq=False)
class Prover:
    modules: Path  # Yosys's JSON
    whole: Part
    ports: Mapping[str, str]  # the direction of each that the top level must have
    links: tuple[str, ...]
    cache: Path
    effort: Effort
    abc: Path

    def prove(self, part: Part) -> Finding:
        claims: list[Claim] = []
        resting, began, circuit = None, time.monotonic(), None

        def settle(status: Standing, detail: str = "", cached: bool = False) -> None:
            seconds = time.monotonic() - began - sum(each.seconds for each in claims)
            claim = (STREAMS, VALUES)[len(claims)]
            claims.append(Claim(part.name, claim, status, seconds, detail, cached))

        try:
            with limited(self.effort):
                boxes = kind_of(part.nodes[0].layer).boxes() if len(part.nodes) == 1 else Boxes()
                circuit = self._circuit(part, boxes)
                if (kept := self._kept(circuit.content, part.content)).exists():
                    settle("proved", cached=True)
                    settle("proved", cached=True)
                    return Finding(claims, np.load(kept))
                control = explore(part, circuit)
                resting = np.unique(control.levels(control.resting()), axis=0)
                settle("proved")
                prove_values(circuit, control, boxes, self._contracts(boxes), self.abc)
                settle("proved")
                _keep(kept, resting)
                return Finding(claims, resting)
        except Unprovable as reason:
            doubt = Doubt(str(reason))
        except Doubt as raised:
            doubt = raised.with_traceback(None)
        found = self.refute(part, doubt)
        del claims[1:]
        settle("undecided", doubt.text)
        if len(claims) == 1:
            settle("undecided", "it rests on the streams")
        for each in found.claims:
            at = int(each.claim == VALUES)
            claims[at] = replace(claims[at], status=each.status, detail=each.detail)
        return replace(found, claims=claims, resting=resting, entangled=circuit is None)

    def refute(self, part: Part, doubt: Doubt) -> Finding:
        """Its one claim, if it has any, is refuted."""
        found = Finding([])
        with suppress(Unprovable), limited(self.effort):
            trial = RealLogic(part, self._circuit(part, Boxes(), plain=True))
            if fault := refute(trial, doubt):
                claim = VALUES if fault.check == "value" else STREAMS
                found = Finding(
                    [Claim(part.name, claim, "refuted", 0, fault.text)], None, fault.waves
                )
                found = replace(found, frames=frames_that_show(trial, self.whole, doubt, fault))
        return found

    def _circuit(self, part: Part, boxes: Boxes, plain: bool = False) -> Circuit:
        modules = read_modules(self.modules)
        for port, _ in sorted(self.ports.items() - modules[self.whole.name].directions.items()):
            raise Unprovable(f"the top level has no {self.ports[port]} {port}; keep it as built")
        flattener = Flattener(modules, (*boxes.products, *boxes.adders), boxes.adding, plain)
        links = () if part is self.whole else self.links
        return circuit_of(part, modules[self.whole.name], flattener, links)

    def _contracts(self, boxes: Boxes) -> Callable[[BoxLogic], bool]:
        @cache
        def by_content(kept: Path) -> bool:
            if not kept.exists() and contracts.holds(boxes, functions[kept], self.abc):
                _keep(kept, np.zeros(0, np.int64))
            return kept.exists()

        @cache
        def holds(function: BoxLogic) -> bool:
            functions[kept := self._kept(function.content, boxes)] = function
            return by_content(kept)

        functions: dict[Path, BoxLogic] = {}
        return holds

    def _kept(self, *content: object) -> Path:
        """Where a proof of this is noted. Only proofs are, and only under all that they rest on."""
        key = hashlib.sha256(repr((_prover(), content)).encode()).hexdigest()
        return self.cache / f"{key}.npy"


@cache
def _prover() -> str:
    return fingerprint("model", "rtl", "tb")


def _keep(path: Path, levels: Ints) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(draft := path.with_suffix(f".{os.getpid()}.npy"), levels)
    draft.replace(path)
