"""Results kept as they arrive, under a hash of all that they depend on, so that a run resumes."""

import hashlib
import json
from pathlib import Path
from typing import Any

from popcheck.model.files import OutFolder, read_settings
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


class Journal:
    def __init__(self, folder: OutFolder) -> None:
        self._folder = folder

    def get(self, key: str) -> dict[str, Any] | None:
        if not (path := self._folder.path / f"done/{key}.json").exists():
            return None
        self._folder.claim([f"done/{key}.json"])  # an edited result is no result
        return read_settings(path)

    def put(self, key: str, result: dict[str, Any]) -> None:
        self._folder.write({f"done/{key}.json": json.dumps(result)})
