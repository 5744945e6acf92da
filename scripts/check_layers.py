"""Checks that each file includes only its own layer and those before it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The folders of src/, in order.
LAYERS = [
    "base",
    "kernels",
    "ir",
    "ops",
    "frontend/script",
    "frontend/archive",
    "frontend/pt2",
    "autodiff",
    "interp",
    "passes",
    "runtime",
    "lazy",
    "export",
    "inspect",
    "api",
]
# These see only the public headers.
CLIENTS = ["include", "cli", "python"]


def layer_of(path: str) -> str | None:
    return next((layer for layer in LAYERS if path.startswith(layer + "/")), None)


def sources_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in (".h", ".cpp"))


def forbidden_includes(source: Path, allowed: list[str], sees_public: bool) -> Iterator[str]:
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if not (include := re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)):
            continue
        header, layer = include[1], layer_of(include[1])
        if (
            ".." in header
            or (layer and layer not in allowed)
            or (header.startswith("relight/") and not sees_public)
        ):
            yield f"{source.relative_to(ROOT)}:{number}: may not include {header}"


def faults() -> Iterator[str]:
    for source in sources_in(ROOT / "src"):
        layer = layer_of(source.relative_to(ROOT / "src").as_posix())
        if layer is None:
            yield f"{source.relative_to(ROOT)}: is in no layer"
        else:
            yield from forbidden_includes(source, LAYERS[: LAYERS.index(layer) + 1], layer == "api")
    for client in CLIENTS:
        for source in sources_in(ROOT / client):
            yield from forbidden_includes(source, [], sees_public=True)


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
