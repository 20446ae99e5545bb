"""Hashes under which results are kept, so that none outlives what it depends on."""

import hashlib
from pathlib import Path

from popcheck.rtl.generate.folder import HANDWRITTEN

_SOURCE_ENDINGS = (".py", ".sv", ".svh", ".mk", ".h")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def fingerprint(*packages: str) -> str:
    """A hash of these folders of popcheck itself, tests aside."""
    root: Path = HANDWRITTEN.parent
    paths = (path for package in packages for path in sorted((root / package).rglob("*")))
    return digest(
        *(
            (str(name), path.read_bytes())
            for path in paths
            if path.suffix in _SOURCE_ENDINGS
            and "tests" not in (name := path.relative_to(root)).parts
        )
    )
