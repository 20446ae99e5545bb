"""Every small fault that can be planted in the handwritten RTL, and a seeded sample of them.

Statements, port connections and local parameters are changed. Module headers, declarations, the
refusals of bad parameters and the sinks for unused signals are not logic, and are left alone.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from popcheck.rtl.generate.folder import HANDWRITTEN
from popcheck.rtl.generate.syntax import is_keyword
from popcheck.tb.sim.fingerprint import digest
from popcheck.tb.targets.trees import STAND_IN

_NOT_LOGIC = (
    r"^`ifdef (POPCHECK_PLAIN_SUM|__ICARUS__).*?^`else",  # only for simulators
    r"//[^\n]*|/\*.*?\*/|\(\*.*?\*\)|\"[^\"\n]*\"|^`[^\n]*",
    r"^module .*?^\);",
    r"if \([^;]*begin : gen_check_.*?end$",
    r"^ *(logic|wire|function|assign unused) [^;]*;",
    r"(?<=localparam logic )\[[^\]]*\]",
)
_SWAPS = {
    **{"&&": "||", "||": "&&", "&": "|", "|": "&", "^": "|", "~^": "^", "!": "", "~": ""},
    **{"==": "!=", "!=": "==", "<": "<=", "<=": "<", ">": ">=", ">=": ">"},
    **{"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "**": "*", "<<": ">>", ">>": "<<"},
    "$signed": "$unsigned",
}
# The first alternatives are there to be skipped: names, the widths of casts, and loop steps.
_TOKEN = re.compile(
    r"[A-Za-z_]\w*|\d+'(?=\()|\+\+|[+*]=|\+:|"
    r"\d*'h\w+|(?P<constant>\d*'[bd]?\d+|\d+)|"
    r"(?P<operator>\$signed|&&|\|\||~\^|\*\*|<<|>>|[=!<>]=|[-+*/%&|^!~<>])"
)
_ASSIGNMENT = re.compile(
    r"(?:^ *|\) |else )(?P<whole>(?P<assign>assign )?"
    r"(?:\{[^;}]*\}|\w+(?:\[[^;=]*\])?) +<?=\s[^;]*;)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Mutant:
    file: str
    kind: str  # operator, constant, condition, dropped, signal or bit
    line: int
    before: str  # the lines that change, on one line
    after: str
    text: str  # of the whole file

    @property
    def name(self) -> str:
        """It stays the same when other lines are edited."""
        return digest(self.file, self.before, self.after)[:8]

    @property
    def described(self) -> tuple[str, str]:
        """Its place, and the change."""
        return f"{self.file}:{self.line}", f"{self.before}  =>  {self.after}"


def _logic(text: str) -> str:
    """The text with all else blanked out."""
    for pattern in _NOT_LOGIC:
        text = re.sub(pattern, lambda m: re.sub(r".", " ", m[0]), text, flags=re.M | re.S)
    return text


def _edits(logic: str) -> Iterator[tuple[str, int, int, str]]:
    for token in _TOKEN.finditer(logic):
        nested = logic.count("(", 0, token.start()) > logic.count(")", 0, token.start())
        if token["constant"]:
            base, mark, digits = re.split(r"()(?=\d+$)", token[0], maxsplit=1)
            yield "constant", *token.span(), f"{base}{mark}{int(digits) ^ 1}"
        elif token["operator"] and (token[0] != "<=" or nested):  # else it assigns
            yield "operator", *token.span(), _SWAPS[token[0]]
    for opening in re.finditer(r"\bif \(", logic):
        end = opening.end()
        while logic.count("(", opening.start(), end) > logic.count(")", opening.start(), end):
            end += 1
        for value in ("1'b0", "1'b1"):
            yield "condition", opening.end(), end - 1, value
    for found in _ASSIGNMENT.finditer(logic):
        yield "dropped", *found.span("whole"), "" if found["assign"] else "begin end"


def mutants_of(file: str, text: str) -> list[Mutant]:
    return _applied(file, text, _edits(_logic(text)))


def swapped_signals(file: str, text: str) -> list[Mutant]:
    """Each signal that is read, replaced by the next one that is: a slip of the pen."""
    # A loop whose header is changed may never end, and is then no circuit at all.
    logic = re.sub(r"\bfor \(.*?;.*?;.*?\)", lambda loop: " " * len(loop[0]), _logic(text))
    uses = list(re.finditer(r"(?<![\w.$'])[a-z]\w*\b(?! *(?:\(|<?=\s|#))", logic))
    uses = [use for use in uses if not is_keyword(use[0])]
    pairs = [(use, other) for use, other in pairwise(uses) if use[0] != other[0]]
    return _applied(file, text, (("signal", *use.span(), other[0]) for use, other in pairs))


def _applied(file: str, text: str, edits: Iterable[tuple[str, int, int, str]]) -> list[Mutant]:
    found = {}
    for kind, start, end, new in edits:
        head, tail = text[:start].rpartition("\n")[2], text[end:].partition("\n")[0]
        before, after = (
            " ".join(f"{head}{middle}{tail}".partition("//")[0].split())
            for middle in (text[start:end], new)
        )
        changed = text[:start] + new + "\n" * text.count("\n", start, end) + text[end:]
        found[changed] = Mutant(file, kind, text.count("\n", 0, start) + 1, before, after, changed)
    return list(found.values())


def all_mutants() -> list[Mutant]:
    paths = [path for path in sorted(HANDWRITTEN.glob("popcheck_*.sv")) if path.stem != STAND_IN]
    return [mutant for path in paths for mutant in mutants_of(path.name, path.read_text())]


def sample(mutants: list[Mutant], count: int, seed: int) -> list[Mutant]:
    """A larger sample holds every smaller one of the same seed."""
    return sorted(mutants, key=lambda mutant: digest(seed, mutant.name))[:count]
