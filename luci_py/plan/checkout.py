"""Tells whether an extension built in a checkout still fits the C sources beside it.

The build runs this file too, so it imports nothing of the package.
"""

from __future__ import annotations

import zlib
from pathlib import Path


def c_sources_checksum(root: Path) -> int | None:
    """A CRC of the C sources, or None if `root` is not a checkout."""
    if not (root / "pal" / "pal.h").is_file():
        return None
    checksum = 0
    for folder in ("pal", "csrc"):
        for path in sorted((root / folder).rglob("[!.]*.[ch]"), key=str):
            checksum = zlib.crc32(path.read_bytes(), checksum)
    return checksum
