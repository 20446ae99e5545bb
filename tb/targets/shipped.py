"""A design's text as synthesis reads it, which is the text that is simulated.

Simulators define macros of their own and ignore `translate_off`. So slang, which is Yosys's front
end too, preprocesses the files. What comes out has no macro, include or hidden region left, which
also makes it all that a build depends on.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pyslang import DiagnosticEngine, Diags, ast, driver, syntax

from popcheck.rtl.generate.folder import HANDWRITTEN
from popcheck.rtl.generate.syntax import plain
from popcheck.tb.sim.simulator import CompileError

# The comments that Yosys or Vivado obeys.
_HIDING = [
    f"--translate-off-format {tool},{word}_off,{word}_on"
    for tool in ("pragma", "synopsys", "synthesis", "xilinx")
    for word in ("translate", "synthesis")
]
_ERRORS_IN_YOSYS = (Diags.IndexOOB, Diags.RangeOOB)
# Each is defined by some synthesis tools and not by others.
_TOOL_MACROS = ("YOSYS", "__slang__", "ALTERA_RESERVED_QIS")
_COVERAGE = "START STOP RESET CHECK MODULE HIER ASSERTION FSM_STATE STATEMENT TOGGLE OVERFLOW ERROR"
_FROM_SLANG = [  # all that it defines by itself
    *("__slang__", "__slang_major__", "__slang_minor__"),
    *(f"SV_COV_{name}" for name in (*_COVERAGE.split(), "NOCOV", "OK", "PARTIAL")),
]
# What a synthesis tool may obey and a simulator does not, in a comment or an attribute.
_UNPORTABLE = re.compile(
    r"(?://|/\*)\W*(?:\w+\W+)?(translate\W?_?off|synthesis[ _]off|read_comments_as_hdl)\b"
    r"|(?:\(\*[^;()]*|(?://|/\*)\s*(?:synopsys|synthesis|pragma)\b.*)\b((?:full|parallel)_case)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Files:
    """Verilog files in compile order, with what a command line would add."""

    paths: Sequence[Path]
    includes: Sequence[Path] = ()
    defines: Sequence[str] = ()  # NAME or NAME=VALUE


class Shipped:
    """The files, preprocessed."""

    def __init__(
        self,
        files: Files,
        top: str = "",
        macros: Sequence[str] = ("SYNTHESIS",),
        hiding: Sequence[str] = _HIDING,
    ) -> None:
        self._top, self._driver = top, driver.Driver()
        self._driver.addStandardArgs()
        self._driver.parseCommandLine(" ".join(["slang", "--compat all", *hiding]))
        self._driver.processOptions(checkFiles=False)
        self._manager, self._options = self._driver.sourceManager, self._driver.createOptionBag()
        settings = self._options.preprocessorOptions
        settings.predefines = [*macros, *files.defines]
        settings.undefines = [] if "__slang__" in macros else _FROM_SLANG
        settings.additionalIncludePaths = list(files.includes)
        self._options.preprocessorOptions = settings
        buffers = [self._manager.readSource(path) for path in files.paths]
        self._tree = syntax.SyntaxTree.fromBuffers(buffers, self._manager, self._options)
        self.error: str | None = None  # the first, if the files do not parse
        for error in [each for each in self._tree.diagnostics if each.isError()][:1]:
            file, line = self._place(error.location)
            self.error = f"{file}:{line}: {DiagnosticEngine(self._manager).formatMessage(error)}"
        members: Any = self._tree.root.members  # type: ignore[attr-defined]
        self._members = [(_module_name(member), member) for member in members]
        self.modules: dict[str, Any] = {name: each for name, each in self._members if name}
        self._texts = [self.printed(member) for member in members]
        self.redefined: str | None = None  # a message, if a module has two different texts
        for name, member in self._members:
            last = self.modules.get(name, member)
            if member is not last and self._words(member) != self._words(last):
                places = " and ".join(
                    self.place(each.header.name.location) for each in (member, last)
                )
                self.redefined = f"{places} both define {name}, in different ways; keep one"

    def mentions(self, pattern: str) -> bool:
        """Whether it is found in any file that was read, hidden regions included."""
        return any(
            re.search(pattern, _decoded(lambda b=buffer: self._manager.getSourceText(b)))
            for buffer in self._manager.getAllBuffers()
            if self._manager.getFullPath(buffer).is_file()
        )

    def text(self, replaced: Mapping[str, str] | None = None) -> str:
        """The whole design, with other text in the place of the modules in `replaced`."""
        if self.error:
            raise CompileError(self.error)
        names = (name for name, _ in self._members)
        return "".join(map((replaced or {}).get, names, self._texts))

    def printed(self, member: Any, without: Collection[Any] = (), name: str = "") -> str:
        """A module's text, perhaps less some members and under another name.

        Line marks keep the simulator's messages and coverage pointing at the files.
        """
        parts = [member]
        if _module_name(member):
            parts = [*member.attributes, member.header, *member.members, member.endmodule]
        pieces, place = [], ("", 0)
        for part in (each for each in parts if not any(each is gone for gone in without)):
            first = part.getFirstToken() if isinstance(part, syntax.SyntaxNode) else part
            (file, line), lead = self._place(first.location), self._print(first)
            text = self._print(part)
            if name and part is member.header:
                text = lead + text.removeprefix(lead).replace(part.name.rawText, name, 1)
            # What leads up to the first token may come from other lines, or from another file.
            if (file, line - lead.count("\n")) != place:
                lead = lead.removesuffix(first.rawText)
                pieces.append(f'{lead}\n`line {line} "{file}" 0\n')
                text, lead = text.removeprefix(lead), ""
            pieces.append(text)
            place = file, line - lead.count("\n") + text.count("\n")
        return "".join([*pieces, "\n"])

    def tokens(self, module: str) -> list[str]:
        """A module's text without its comments and layout."""
        return self._words(self.modules[module])

    def _words(self, member: Any) -> list[str]:
        return self._print(member, comments=False).split()

    def place(self, location: Any) -> str:
        return "{}:{}".format(*self._place(location))

    @cached_property
    def _instantiates(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {name: set() for name in self.modules}
        for name, module in self.modules.items():
            note = lambda node, name=name: found[name].add(node.type.valueText)  # noqa: E731
            module.visit(lookup_table={syntax.SyntaxKind.HierarchyInstantiation: note})
        return found

    def under(self, module: str) -> set[str]:
        """The module, and all that it could instantiate at any depth."""
        found, pending = set(), [module]
        while pending:
            if (name := pending.pop()) in self.modules and name not in found:
                found.add(name)
                pending += self._instantiates[name]
        return found

    @cached_property
    def body(self) -> Any:
        """The top module, elaborated as far as it is looked into."""
        if self._top not in self.modules:
            raise CompileError(f"no file holds the top module, {self._top}")
        settings = self._options.compilationOptions
        settings.topModules = {self._top}
        self._options.compilationOptions = settings
        self.compilation = ast.Compilation(self._options)
        self.compilation.addSyntaxTree(self._tree)
        for instance in self.compilation.getRoot().topInstances:
            return instance.body
        raise CompileError(f"{self._top} cannot be a top module")

    def errors(self) -> Iterator[str]:
        """What stops the whole design from elaborating."""
        if self.redefined:
            yield self.redefined
        assert self.body
        engine = DiagnosticEngine(self._manager)
        for each in self.compilation.getAllDiagnostics():
            if each.code == Diags.UnknownModule:  # a vendor's cell, or else the simulator will say
                continue
            if each.isError() or each.code in _ERRORS_IN_YOSYS:
                yield f"{self.place(each.location)}: {engine.formatMessage(each)}"

    def is_initial(self, place: str) -> bool:
        """Whether FILE:LINE lies in an `initial` block."""
        blocks: list[Any] = []
        self._tree.root.visit(lookup_table={syntax.SyntaxKind.InitialBlock: blocks.append})
        file, _, line = place.rpartition(":")
        ends = ((self._place(b.sourceRange.start), self._place(b.sourceRange.end)) for b in blocks)
        return any(first <= (plain(file), int(line)) <= last for first, last in ends)

    def lacks_a_module(self) -> bool:
        assert self.body
        return any(
            each.code == Diags.UnknownModule for each in self.compilation.getAllDiagnostics()
        )

    def instances(self, module: str) -> Iterator[tuple[str, dict[str, int]]]:
        """The path from the top level to each instance of `module`, and its parameters."""
        holders = {name for name in self.modules if module in self.under(name)}
        pending = list(self.body)
        while pending:
            symbol = pending.pop(0)
            if symbol.kind != ast.SymbolKind.Instance:
                is_block = symbol.kind == ast.SymbolKind.GenerateBlock
                pending += (
                    symbol if symbol.isScope and not (is_block and symbol.isUninstantiated) else []
                )
            elif symbol.definition.name == module:
                values = {each.name: each.value.value for each in symbol.body.parameters}
                if any(value is None for value in values.values()):
                    raise CompileError(f"{symbol.hierarchicalPath}: a parameter has no value")
                yield (
                    symbol.hierarchicalPath.partition(".")[2],
                    {k: int(v) for k, v in values.items()},
                )
            elif symbol.definition.name in holders:
                pending += symbol.body

    def _place(self, location: Any) -> tuple[str, int]:
        location = self._manager.getFullyExpandedLoc(location)
        name = Path(self._manager.getFileName(location)).name
        return plain(name), self._manager.getLineNumber(location)

    def _print(self, part: Any, comments: bool = True) -> str:
        printer = syntax.SyntaxPrinter(self._manager).setSquashNewlines(False)
        printer.setExpandIncludes(True).setExpandMacros(True).setIncludeComments(comments)
        return _decoded(printer.print(part).str)


def _module_name(member: Any) -> str:
    is_module = member.kind == syntax.SyntaxKind.ModuleDeclaration
    return str(member.header.name.valueText) if is_module else ""


def _decoded(read: Any) -> str:
    try:
        return str(read())
    except UnicodeDecodeError as error:  # comments come in any encoding
        return error.object.decode(errors="replace")


@cache
def as_installed() -> Shipped:
    """All of popcheck's own handwritten modules."""
    return Shipped(Files(sorted(HANDWRITTEN.glob("popcheck_*.sv"))))


def unedited(shipped: Shipped) -> set[str]:
    """The modules that are popcheck's own, but for comments and layout."""
    ours = as_installed()
    names = shipped.modules.keys() & ours.modules.keys()
    return {name for name in names if shipped.tokens(name) == ours.tokens(name)}


def as_each_tool_reads(files: Files, top: str = "") -> list[Shipped]:
    """One text, unless the design tests a macro that only some synthesis tools define."""
    common = Shipped(files, top)
    texts = {common.text(): common}
    sought = {macro: macro for macro in _TOOL_MACROS} | {"__slang__": "|".join(_FROM_SLANG)}
    for macro in (macro for macro in sought if common.mentions(sought[macro])):
        other = Shipped(files, top, ("SYNTHESIS", macro))
        texts.setdefault(other.text(), other)
    return list(texts.values())


def refuse_unportable(text: str) -> None:
    """Raise `CompileError` for a comment or attribute that only some tools obey."""
    if found := _UNPORTABLE.search(text):
        file = re.findall(r'^`line \d+ "(.*)"', text[: found.end()], re.MULTILINE)[-1]
        raise CompileError(
            f"{file}: tools differ on what `{found[1] or found[2]}` means here; use "
            "`ifndef SYNTHESIS to hide text, and `unique case` to speed up a case"
        )


def differing_texts(files: Files, macros: Sequence[str]) -> Iterator[str]:
    """What synthesis tools read, where that is not what a simulator with these `macros` does.

    Ends with a `CompileError` if some tool could read yet another text.
    """
    simulated = Shipped(files, macros=macros, hiding=())
    words = "|".join(["SYNTHESIS", *_TOOL_MACROS, *_FROM_SLANG, *macros])
    if simulated.mentions(rf"`(ifn?def|elsif)\b.*\b({words})\b|(?i:{_UNPORTABLE.pattern})"):
        texts = [each.text() for each in as_each_tool_reads(files)]
        yield from (text for text in texts if simulated.error or text != simulated.text())
        for text in texts:
            refuse_unportable(text)
