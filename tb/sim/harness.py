"""Write the simulation's top level: each env's module, wired to the transactors in hdl/."""

from collections.abc import Sequence
from math import gcd
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.rtl.generate.streams import ceil_div
from popcheck.rtl.generate.syntax import instance
from popcheck.rtl.units.matvec import dot_type
from popcheck.tb.sim.env import Env, PeProbe

HARNESS = "popcheck_harness"
LONGEST_BLOCK = 2**16
_ENDING = """`ifdef VERILATOR
  bit present /* verilator public_flat_rd */ = 1'b1;  // lets VPI find this scope
`else
  string waves;
  initial if ($value$plusargs("popcheck_waves=%s", waves)) begin
    $dumpfile(waves);
    $dumpvars;
  end
`endif
endmodule
"""


def block_cycles(env: Env) -> int:
    """As long a block as keeps its trace in the processor's cache."""
    bits = [link.bits for link in env.recorded] + [port.bits for port in env.weights]
    size = sum(8 * ceil_div(each, 64) + 4 for each in bits)
    size += sum(probe.fold.pe * kind.itemsize for probe in env.probes for kind in logged(probe))
    return min(LONGEST_BLOCK, 1 << max(env.block_bytes // size, 64).bit_length() - 1)


def logged(probe: PeProbe) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The types in which a PE's popcount and accumulator are recorded."""
    dot, total = dot_type(probe.layer, probe.fold), probe.layer.sum_type
    extreme = [-(2 ** (kind.bits - 1)) if total.signed else kind.hi for kind in (dot, total)]
    return np.min_scalar_type(extreme[0]), np.min_scalar_type(extreme[1])


def in_a_word(probe: PeProbe, kind: np.dtype[Any]) -> int:
    """How many PEs' values are recorded as one word. Stores are what a probe costs."""
    return gcd(probe.fold.pe, 8 // kind.itemsize)


def source_names(env: Env) -> list[str]:
    return [port.port for port in env.inputs] + [port.port for port in env.weights]


def harness_files(envs: Sequence[Env]) -> dict[str, str]:
    files = {path.name: path.read_text() for path in sorted(Path(__file__).parent.glob("hdl/*.sv"))}
    modules = [_env(f"popcheck_env{i}", env) for i, env in enumerate(envs)]
    top = [f"  popcheck_env{i} env{i} ();\n" for i in range(len(envs))]
    files[f"{HARNESS}.sv"] = "".join([*modules, f"module {HARNESS};\n", *top, _ENDING])
    return files


def _env(name: str, env: Env) -> str:
    cycles, output = block_cycles(env), env.recorded[-1]
    clock = {"clk": "clock.clk", "cycle": "clock.cycle"}
    pins = {"clk": "clock.clk", "rst_n": "rst_n"} | dict.fromkeys(env.spare_outputs, "")
    body = [
        "  bit rst_n /* verilator public_flat_rw */ = 1'b0;",
        "  bit manual /* verilator public_flat_rw */ = 1'b0;",
        f"  wire [{output.bits - 1}:0] m_axis_tdata;",
        "  wire m_axis_tvalid, m_axis_tlast;",
        "  popcheck_tb_clock clock ();",
    ]
    widths = [link.bits for link in env.inputs] + [port.bits for port in env.weights]
    for port, bits in zip(source_names(env), widths, strict=True):
        wires = clock | {"rst_n": "rst_n", "manual": "manual", "ready": f"{port}_tready"}
        body.append(f"  wire {port}_tready;")
        body.append(instance("popcheck_tb_source", port, {"DATA_W": bits, "CYCLES": cycles}, wires))
        pins |= {f"{port}_{signal}": f"{port}.{signal}" for signal in ("tdata", "tvalid")}
        pins[f"{port}_tready"] = f"{port}_tready"
    wires = clock | {"manual": "manual"} | {s: f"m_axis_t{s}" for s in ("data", "valid", "last")}
    sizes = {"DATA_W": output.bits, "CYCLES": cycles}
    body.append(instance("popcheck_tb_sink", "m_axis", sizes, wires))
    pins |= {f"m_axis_{signal}": f"m_axis_{signal}" for signal in ("tdata", "tvalid")}
    pins["m_axis_tready"] = "m_axis.tready"
    if env.tlast:
        pins["m_axis_tlast"] = "m_axis_tlast"
    else:
        body.append("  assign m_axis_tlast = 1'b0;")
    body.append(instance(env.module, "dut", env.parameters, pins))
    for index, link in enumerate(env.recorded):
        wires = clock | {"rst_n": "rst_n", "tlast": "m_axis_tlast" if link is output else "1'b0"}
        for signal in ("tdata", "tvalid", "tready"):
            wires[signal] = (
                pins[f"{link.port}_{signal}"] if link.port else f"dut.{link.prefix}_{signal}"
            )
        sizes = {"DATA_W": link.bits, "CYCLES": cycles}
        body.append(instance("popcheck_tb_link_probe", f"link{index}", sizes, wires))
    body += [_probe(f"pes{index}", probe, cycles) for index, probe in enumerate(env.probes)]
    return "\n".join([f"module {name};", *body, "endmodule\n\n"])


def _probe(name: str, probe: PeProbe, cycles: int) -> str:
    pes, fire = probe.fold.pe, f"dut.{probe.path}fire"
    sign = "$signed" if probe.layer.sum_type.signed else "$unsigned"
    values = {
        "dots": "{bits}'({sign}({pe}.dot)) + {bits}'({pe}.carry)",
        "totals": "{bits}'({sign}({pe}.total))",
    }
    sizes, loops = {"CYCLES": cycles}, []
    for (log, value), kind in zip(values.items(), logged(probe), strict=True):
        group, bits = in_a_word(probe, kind), 8 * kind.itemsize
        sizes |= {f"{log.upper()}_W": group * bits, log.upper(): pes // group}
        parts = ",\n".join(
            value.format(bits=bits, sign=sign, pe=f"dut.{probe.path}gen_pe[{group} * word + {pe}]")
            for pe in reversed(range(group))
        )
        loops.append(
            f"  for (genvar word = 0; word < {pes // group}; word++) begin : gen_{name}_{log}\n"
            f"    always @(posedge clock.clk) if ({fire})\n"
            f"      {name}.{log}.words[{name}.count][word] = {{\n{parts}}};\n  end"
        )
    wires = {"clk": "clock.clk", "cycle": "clock.cycle", "fire": fire}
    return "\n".join([instance("popcheck_tb_pe_probe", name, sizes, wires), *loops])
