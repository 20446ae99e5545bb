"""Prove each part of a design in a worker of its own, and then the progress of them all."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.manifest import Manifest
from popcheck.rtl.generate.stream_map import STREAMS as STREAM_MAP
from popcheck.rtl.generate.verilog import top_ports
from popcheck.scripts import tools
from popcheck.scripts.proof.reading import elaborate
from popcheck.scripts.regression.pool import WorkerPool
from popcheck.scripts.regression.worker import Lost
from popcheck.tb.formal.prover.claims import PROGRESS, STREAMS, VALUES, Claim, Finding, Prover
from popcheck.tb.formal.prover.control import Doubt
from popcheck.tb.formal.prover.gates import Unprovable
from popcheck.tb.formal.prover.parts import LAST_LINK, Part, parts_of, whole_of
from popcheck.tb.formal.prover.progress import unfinished_link
from popcheck.tb.options import Effort
from popcheck.tb.targets.folder_files import Damaged, check_stream_map, streamed_weights

LOGIC = "logic"
_GRACE_SECONDS = 60  # for a solver to come to the end of its budget


def findings(
    design: Design,
    manifest: Manifest,
    place: Path,
    fresh: bool,
    work: Path,
    effort: Effort,
    pool: WorkerPool,
) -> list[Finding]:
    """For the design's logic, for each part, and for the progress of them all together."""
    top, began = design.options.top, time.monotonic()
    try:
        weights = streamed_weights(design, place)
        if (place / STREAM_MAP).exists() and (
            wrong := check_stream_map(design, place / STREAM_MAP)
        ):
            raise Damaged(wrong)
        modules = elaborate(place, manifest, fresh, work, effort)
    except (Unprovable, Damaged) as reason:
        return [Finding([Claim(top, LOGIC, "undecided", time.monotonic() - began, str(reason))])]
    logic = Finding([Claim(top, LOGIC, "proved", time.monotonic() - began)])
    whole = whole_of(design, weights, manifest.zero_padding)
    parts = (
        [whole]
        if manifest.netlist or design.opaque
        else parts_of(design, weights, manifest.zero_padding)
    )
    links = (*design.link, LAST_LINK, *(each.port for each in weights.values()))
    ports = {name: direction for direction, _, name in top_ports(design)}
    abc = tools.install("yosys").program.with_name("yosys-abc")
    prover = Prover(modules, whole, ports, links, tools.cache_folder() / "proofs", effort, abc)

    def call(task: Callable[[], Finding], unit: str, claims: tuple[str, ...] = ()) -> Finding:
        started = time.monotonic()
        try:
            return pool.call(task, 2 * effort.timeout + _GRACE_SECONDS)
        except Lost as lost:
            seconds = time.monotonic() - started
            return Finding(
                [Claim(unit, each, "undecided", seconds, lost.detail) for each in claims]
            )

    def refuted_whole() -> Finding:
        return call(partial(prover.refute, whole, Doubt("")), top)

    found = pool.map(
        lambda part: call(partial(prover.prove, part), part.name, (STREAMS, VALUES)),
        parts,
        " units",
    )
    if any(each.entangled for each in found) and not any(each.waves for each in found):
        found.append(refuted_whole())
    return [logic, *found, _progress(top, dict(zip(parts, found, strict=False)), refuted_whole)]


def _progress(
    top: str, found: dict[Part, Finding], refuted_whole: Callable[[], Finding]
) -> Finding:
    began = time.monotonic()
    resting = {part: each.resting for part, each in found.items() if each.resting is not None}
    if len(resting) < len(found):
        return Finding([Claim(top, PROGRESS, "undecided", 0, "it rests on every unit's streams")])
    if not (link := unfinished_link(resting)):
        return Finding([Claim(top, PROGRESS, "proved", time.monotonic() - began)])
    run = refuted_whole()
    claim = Claim(
        top,
        PROGRESS,
        "undecided",
        time.monotonic() - began,
        f"{link} may stop in the middle of a frame",
    )
    for fault in (each for each in run.claims if each.claim == STREAMS):
        return replace(
            run, claims=[replace(claim, status="refuted", detail=f"{claim.detail}: {fault.detail}")]
        )
    return Finding([claim])
