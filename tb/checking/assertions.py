"""The design's own assertions, as a simulator reports them in its log."""

import ctypes
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

KEEP_GOING = f"+verilator+error+limit+{2**31 - 1}"  # or it stops at the first
OURS = "popcheck check"  # begins the message of a check that a design's adapter makes
EXPECTED = "the design's assertions to hold"
_ENDS = "[ends the run] "
# Verilator's and Icarus's. The design's own `$write` may come before either on its line.
_REPORTS = re.compile(
    r"\[(?P<time>\d*)[^][\n]*\] %(?:Error|Fatal): (?P<place>\S.*?:\d+): "
    r"Assertion failed in [^\s:]*:? ?(?P<text>.*)"
    r"|ERROR: (?P<at>\S.*?:\d+): ?(?!.*\$readmem)(?P<words>.*)"
    r"(?:\n.*){0,9}?\n\s+Time: (?P<when>\d+) +Scope"
)
_SCOPE = re.compile(r"popcheck_harness\.env\d+\.dut\.(core\.)?")
_ENDINGS = re.compile(
    rb'"(?:\\.|[^"\\\n])*"|//.*'
    rb"|\$(?P<end>finish|stop|fatal)\b(?:\s*\(\s*\d?\s*\)|\s*\(\s*(?:\d\s*,)?(?P<more>))?"
)


@dataclass(frozen=True)
class Message:
    check: str
    time: int  # in the simulator's steps
    place: str
    words: str

    @property
    def fatal(self) -> bool:
        return self.words.startswith(_ENDS)

    @property
    def text(self) -> str:
        return f"{self.place}: {self.words.removeprefix(_ENDS).strip() or 'failed'}"

    @property
    def sides(self) -> tuple[str, str]:
        """What was expected, and what came."""
        if self.check == "assertion":
            return EXPECTED, self.text
        _, expected, actual = self.words.split("|")
        return expected, actual


class Log:
    """The file that this process's output goes to."""

    def __init__(self, path: Path) -> None:
        self._path, self._read, self._flush = path, 0, ctypes.CDLL(None).fflush

    def messages(self) -> Iterator[Message]:
        """Those since the last call."""
        self._flush(None)
        start, self._read = self._read, os.fstat(1).st_size
        if start == self._read:
            return
        with self._path.open("rb") as file:
            file.seek(start)
            text = file.read(self._read - start).decode(errors="replace")
        before = None
        for found in _REPORTS.finditer(text):
            words = _SCOPE.sub("", found["text"] or found["words"] or "")
            ours = re.match(rf"{OURS} (\w+)\|.*\|", words)
            time, place = int(found["time"] or found["when"] or 0), found["place"] or found["at"]
            message = Message(ours[1] if ours else "assertion", time, Path(place).name, words)
            if message.fatal and before and before.time == time:  # which is the one that says why
                message = replace(before, words=_ENDS + before.words.removeprefix(_ENDS))
            yield (before := message)


def without_endings(text: bytes) -> bytes:
    """Verilog in which `$fatal`, `$finish` and `$stop` report an error and let the run go on."""

    def replaced(found: re.Match[bytes]) -> bytes:
        if not found["end"]:
            return found[0]
        lines, start = b"\n" * found[0].count(b"\n"), b'$error("' + _ENDS.encode()
        if found["more"] is None:
            return start + b"$" + found["end"] + b'")' + lines
        return start + b'",' + lines

    return _ENDINGS.sub(replaced, text)
