"""Read the words that came back from a board, as the bytes that lay in its memory."""

import re
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about
from popcheck.model.io.files import read_npy, reading

_TEXT = (".hex", ".mem", ".txt", ".csv", ".log")
_WIDEST_WORD = 64  # bytes
_WORD = re.compile(r"(?:0x)?([\da-f][\da-f_]*)", re.IGNORECASE)


def read_dump(dump: Path | str | bytes | Array, width: int) -> Array:
    """`width` is the bytes in a beat, which a word in hex may be short of by its leading zeros."""
    if isinstance(dump, bytes):
        return np.frombuffer(dump, np.uint8)
    if not isinstance(dump, Path | str):
        return _octets(np.asarray(dump))
    if (path := Path(dump)).suffix.lower() == ".npy":
        words = read_npy(path)
        with about(path):
            return _octets(words)
    with reading(path, "a board's output"):
        if path.suffix.lower() not in _TEXT:
            return np.fromfile(path, np.uint8)
        return _from_hex(path.read_text(encoding="utf-8-sig"), width)


def _octets(words: Array) -> Array:
    if words.dtype.kind not in "iu":
        raise InputError(f"holds {words.dtype} values; save the raw words, as integers")
    return np.ascontiguousarray(words, words.dtype.newbyteorder("<")).ravel().view(np.uint8)


def _from_hex(text: str, width: int) -> Array:
    digits = []
    for number, line in enumerate(text.splitlines(), 1):
        for token in re.sub(r"//.*|#.*|[,;]", " ", line).split():
            if not (word := _WORD.fullmatch(token)):
                raise InputError(f"line {number}: {token!r} is no word in hex; leave only words")
            digits.append(word[1].replace("_", ""))
    lengths = set(map(len, digits)) or {0}
    size = -(-max(lengths) // 2)
    if len(lengths) > 1 or max(lengths) % 2:
        size = max(size, width) if size > 1 else 1
    elif size > width and (size > _WIDEST_WORD or size.bit_count() > 1):
        return np.frombuffer(bytes.fromhex("".join(digits)), np.uint8)  # as `bytes.hex` gives them
    return np.frombuffer(
        b"".join(int(word, 16).to_bytes(size, "little") for word in digits), np.uint8
    )
