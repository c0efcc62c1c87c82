"""Reading a flow's knowledge from files. Each page becomes Markdown, whatever its format."""

import mimetypes
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from onlyif.errors import DefinitionError
from onlyif.extras import how_to_install
from onlyif.flow.prompt import read_text

# What an exported help centre holds beside its pages.
_ASSET_TYPES = ("image/", "font/", "audio/", "video/")
_ASSET_SUFFIXES = (".css", ".js", ".webp", ".woff", ".woff2")


@dataclass(frozen=True)
class Pages:
    # By name, which is the path within the folder, without its suffix.
    texts: dict[str, str] = field(default_factory=dict)
    # For each file that gave no page, a sentence that names it and says why.
    left_out: list[str] = field(default_factory=list)


class _Unreadable(Exception):
    """Says why, and what to do."""


def _from_html(path: Path) -> str:
    from onlyif.flow.documents import from_html

    return from_html(path.read_bytes())


def _from_word(path: Path) -> str:
    from onlyif.flow.documents import from_word

    return from_word(path)


def _from_pdf(path: Path) -> str:
    from onlyif.flow.pdf import from_pdf

    return from_pdf(path)


_CONVERTERS: dict[str, Callable[[Path], str]] = {
    ".html": _from_html,
    ".htm": _from_html,
    ".docx": _from_word,
    ".pdf": _from_pdf,
}
_TEXT_SUFFIXES = (".md", ".markdown", ".txt")


def _converted(path: Path) -> str:
    if not (convert := _CONVERTERS.get(path.suffix.lower())):
        raise _Unreadable("its format is not read. Save it as Markdown, text, HTML, PDF or .docx")
    try:
        text = convert(path)
    except ImportError:
        raise _Unreadable(f"its format needs an extra. {how_to_install('documents')}") from None
    except Exception as error:
        # The libraries raise errors of many kinds for a damaged or locked file.
        cause = str(error) or type(error).__name__
        raise _Unreadable(f"it cannot be opened ({cause}). Save it again, with no password") from None
    if not text.strip():
        raise _Unreadable("it holds no text. If it is a scan, run text recognition on it")
    return text


def read_file(path: Path) -> Pages:
    """The author has named this file, so it is an error if it cannot be read."""
    try:
        return Pages({path.stem: _converted(path) if path.suffix.lower() in _CONVERTERS else read_text(path)})
    except _Unreadable as why:
        raise DefinitionError(f"{path} cannot serve as knowledge: {why}.") from None


def read_folder(folder: Path) -> Pages:
    pages = Pages()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        within = path.relative_to(folder)
        if _is_no_page(within):
            continue
        try:
            text = read_text(path) if path.suffix.lower() in _TEXT_SUFFIXES else _converted(path)
        except _Unreadable as why:
            pages.left_out.append(f"{within.as_posix()} is left out of the knowledge: {why}.")
            continue
        name = within.with_suffix("").as_posix()
        pages.texts[within.as_posix() if name in pages.texts else name] = text
    return pages


def _is_no_page(path: Path) -> bool:
    """A hidden file, the lock file of an open Word document, or an asset such as an image."""
    return (
        any(part.startswith((".", "~$")) for part in path.parts)
        or path.suffix.lower() in _ASSET_SUFFIXES
        or (mimetypes.guess_type(path.name)[0] or "").startswith(_ASSET_TYPES)
    )
