"""The version of a flow's rules, which is recorded with each of its effects."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from onlyif.flow.flows import Flow


@cache
def version_of(flow: Flow) -> str:
    """A hash of the modules of the flow and those it offers, and of the application's that they import.

    A worker asks for it when it starts, since a file may be edited under a running worker.
    """
    sources: dict[str, bytes] = {}
    for member in flow.family.values():
        module = member.fn.__module__
        _collect(module, _root_of(module), sources)
    hashed = hashlib.sha256()
    for name, source in sorted(sources.items()):
        hashed.update(name.encode() + b"\0" + source.replace(b"\r\n", b"\n") + b"\0")
    return hashed.hexdigest()[:12]


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file) if file and file.endswith(".py") else None


def _root_of(module: str) -> Path | None:
    """The folder, or for an installed application the package, that holds the module and its own kind."""
    if not (file := _file_of(module)):
        return None
    depth = min(module.count(".") + (file.name == "__init__.py"), len(file.parents) - 1)
    folder = file.parents[depth]
    return folder / module.partition(".")[0] if folder.name.endswith("-packages") else folder


def _collect(module: str, root: Path | None, sources: dict[str, bytes]) -> None:
    file = _file_of(module)
    if module in sources or not (file and root and file.is_relative_to(root)):
        return
    # A virtual environment is often inside the application's folder.
    is_library = any(part.endswith("-packages") for part in file.relative_to(root).parts)
    if is_library or module.partition(".")[0] in ("onlyif", *sys.stdlib_module_names):
        return
    with suppress(OSError, SyntaxError):
        sources[module] = file.read_bytes()
        for imported in _imports(ast.parse(sources[module]), sys.modules[module].__package__):
            _collect(imported, root, sources)


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    """Only those at the top, since any other may not have been loaded yet."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
