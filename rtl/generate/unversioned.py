"""The design of a folder whose `design.json` has no version, and so holds only the options."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from popcheck.model.errors import InputError
from popcheck.model.io.files import read_settings
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.rtl.generate.design import FIRST_LINK, Design, Instance, Link
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.generate.planner import plan
from popcheck.rtl.generate.stream_map import STREAMS, stream_from


def unversioned_design(network: Network, options: Hardware, folder: Path) -> Design:
    """Today's plan if the top level declares just its links, and otherwise the ports alone.

    A netlist's folder does not describe even those, so it gets today's plan.
    """
    if not (folder / STREAMS).exists():
        return plan(network, options)
    with suppress(InputError, OSError):
        planned, text = plan(network, options), (folder / f"{options.top}.sv").read_bytes()
        declared = re.findall(r"logic \[(\d+):0\] (\w+)_tdata;", text.decode("latin-1"))
        wanted = {(str(link.stream.bits - 1), link.name) for link in planned.links[1:]}
        if wanted == {each for each in declared if "_weights" not in each[1]}:
            return planned
    maps = read_settings(folder / STREAMS)
    try:
        streams = {port: stream_from(entry) for port, entry in maps.items()}
        s, m = streams[FIRST_LINK], streams["m_axis"]
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{STREAMS} does not describe the ports") from None
    cycles, instances = max(options.target_cycles or 1, s.beats, m.beats), []
    for name in network.named:
        instance = Instance(name, "layer", name, (), (), cycles)
        if weights := streams.get(instance.weight_port):
            instance = replace(instance, weights=weights, weight_cycles=weights.beats)
        instances.append(instance)
    links = Link(FIRST_LINK, INPUT, s), Link("m_axis", network.out_name, m)
    return Design(network, options, links, tuple(instances), opaque=True)
