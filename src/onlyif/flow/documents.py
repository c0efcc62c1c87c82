"""HTML and Word as Markdown that says what a reader sees. Importing this needs the `documents` extra."""

import re
from copy import copy
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import mammoth
from bs4 import BeautifulSoup, Tag
from bs4.element import NavigableString
from lxml import etree
from markdownify import MarkdownConverter

from onlyif.flow.raised import LOWERED, RAISED, starts_with_number

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_CURRENCY = r"(?:[$€£₹]|\b(?:USD|EUR|GBP|CHF)\b)"
_WIDEST_CELL = 100
_BLOCKS = ["p", "div", "li", "td", "th", "dt", "dd", "h1", "h2", "h3", "h4", "h5", "h6"]


def from_html(html: str | bytes) -> str:
    # Unlike the standard library's parser, lxml closes the table cells that a page leaves open.
    soup = BeautifulSoup(html, "lxml")
    title = soup.title.get_text(" ", strip=True) if soup.title else ""
    _drop_unseen(soup)
    _find_styled_digits(soup)
    _keep_digits_raised(soup)
    _mark_struck_text(soup)
    for table in soup.select("table"):
        _unmerge_cells(soup, table)
    converter = MarkdownConverter(
        heading_style="atx", table_infer_header=True, escape_asterisks=False, escape_underscores=False
    )
    text = converter.convert_soup(soup).strip()
    return f"# {title}\n\n{text}" if title and text and not soup.h1 else text


def _styled(soup: BeautifulSoup, declaration: str) -> list[Tag]:
    pattern = re.compile(rf"(?:^|;)\s*(?:{declaration})\b", re.I)
    return [tag for tag in soup.select("[style]") if pattern.search(str(tag["style"]))]


def _drop_unseen(soup: BeautifulSoup) -> None:
    # A browser shows "until-found" text to whoever searches for it.
    unseen = "title, script, style, template, nav, svg, img, [hidden]:not([hidden=until-found])"
    for tag in [*soup.select(unseen), *_styled(soup, r"display\s*:\s*none")]:
        tag.extract()
    # These keep their place, which matters in a table.
    for tag in _styled(soup, r"visibility\s*:\s*(?:hidden|collapse)"):
        tag.clear()


def _find_styled_digits(soup: BeautifulSoup) -> None:
    """Style sheets are not read, so digits that may look unlike those just before them count as raised."""
    for tag in _styled(soup, r"vertical-align\s*:\s*super"):
        tag.name = "sup"
    for tag in [*soup.select("small, a, [class]"), *_styled(soup, "vertical-align|font-size|top|bottom")]:
        if tag.name in _BLOCKS or not (text := tag.get_text())[:1].isdigit():
            continue
        is_known = tag.name in ("sup", "sub") or tag.find_parent(["sup", "sub"]) or tag.find(["sup", "sub"])
        if is_known or not _text_beside(tag, before=True)[-1:].isdigit():
            continue
        earlier = tag.find_previous(string=True)
        if earlier and earlier.parent and _look_of(earlier.parent) == _look_of(tag):
            continue
        if re.fullmatch(rf"\d\d?(?:, ?\d\d?)*\s?{_CURRENCY}?", text.strip()):
            tag.wrap(soup.new_tag("sup"))
        else:
            tag.insert_before(" ")


def _look_of(tag: Tag) -> tuple[object, ...]:
    return tag.name, tag.get("class"), tag.get("style")


def _keep_digits_raised(soup: BeautifulSoup) -> None:
    for tag in soup.select("sup, sub"):
        text = tag.get_text(strip=True)
        if text[-1:].isdigit() and _text_beside(tag, before=False)[:1].isdigit():
            tag.insert_after(" ")
        if starts_with_number(text):
            for piece in list(tag.strings):
                piece.replace_with(piece.translate(RAISED if tag.name == "sup" else LOWERED))


def _mark_struck_text(soup: BeautifulSoup) -> None:
    for tag in [*soup.select("strike"), *_styled(soup, r"text-decoration(?:-line)?\s*:[^;]*line-through")]:
        if tag.name not in ("s", "del") and not tag.find_parent(["s", "del"]):
            _strike(soup, tag)


def _strike(soup: BeautifulSoup, tag: Tag) -> None:
    """Markdown's mark cannot reach across cells or paragraphs, so each gets its own."""
    mark = None
    for child in list(tag.children):
        if isinstance(child, Tag) and (child.name in _BLOCKS or child.find(_BLOCKS)):
            _strike(soup, child)
            mark = None
        elif mark:
            mark.append(child)
        elif child.get_text(strip=True):
            mark = child.wrap(soup.new_tag("del"))


def _text_beside(tag: Tag, *, before: bool) -> str:
    """The few pieces of text on one side of it, within its line, paragraph or cell."""
    block, pieces = tag.find_parent(_BLOCKS), list[str]()
    near = tag.previous_elements if before else tag.next_elements
    outside = (one for one in near if not any(parent is tag for parent in one.parents))
    for piece in islice(outside, 12):
        if isinstance(piece, Tag) and piece.name == "br":
            break
        if type(piece) is NavigableString and piece.find_parent(_BLOCKS) is block:
            pieces.append(str(piece))
    return "".join(reversed(pieces) if before else pieces)


def _unmerge_cells(soup: BeautifulSoup, table: Tag) -> None:
    """Markdown has no merged cells, so each is repeated in every row and column that it covers."""
    rows = [row for row in table.select("tr") if row.find_parent("table") is table]
    grid: list[dict[int, Tag]] = [{} for _ in rows]
    # A column in which no cell starts would only repeat its neighbour.
    columns = set[int]()
    for top, row in enumerate(rows):
        left = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while left in grid[top]:
                left += 1
            columns.add(left)
            width = min(_span(cell, "colspan") or 1, _WIDEST_CELL)
            # A rowspan of 0 reaches to the end of its group of rows, and none reaches further.
            for below in range(top, min(top + (_span(cell, "rowspan") or len(rows)), len(rows))):
                if rows[below].parent is row.parent:
                    grid[below] |= dict.fromkeys(range(left, left + width), cell)
            cell.attrs.clear()
            for text in cell.find_all(string=re.compile(r"\|")):
                if type(text) is NavigableString:
                    text.replace_with(text.replace("|", "¦"))
    for row, cells in zip(rows, grid, strict=True):
        placed = [cells.get(column) or soup.new_tag("td") for column in sorted(columns)]
        if list(map(id, placed)) != list(map(id, row.find_all(["td", "th"], recursive=False))):
            row.clear()
            row.extend([copy(cell) for cell in placed])


def _span(cell: Tag, name: str) -> int:
    digits = re.match(r"\s*(\d{1,6})", str(cell.get(name)))
    return int(digits[1]) if digits else 1


def from_word(path: Path) -> str:
    """Mammoth overlooks hidden text, some raised text and a row's late start, so it gets a mended copy."""
    parser = etree.XMLParser(resolve_entities=False)
    with ZipFile(path) as original, ZipFile(mended := BytesIO(), "w") as target:
        parts = {
            name: etree.fromstring(original.read(name), parser)
            for name in original.namelist()
            if re.fullmatch(r"word/[^/]+\.xml", name)
        }
        styles = {
            one.get(f"{_WORD}styleId"): one for part in parts.values() for one in part.iter(f"{_WORD}style")
        }
        for name in original.namelist():
            if name in parts:
                _mend_word_part(parts[name], styles)
            target.writestr(name, etree.tostring(parts[name]) if name in parts else original.read(name))
    return from_html(mammoth.convert_to_html(mended, convert_image=lambda image: []).value)


def _mend_word_part(part: Any, styles: dict[str, Any]) -> None:
    for run in list(part.iter(f"{_WORD}r")):
        if _is_hidden(run, styles):
            run.getparent().remove(run)
        elif (settings := run.find(f"{_WORD}rPr")) is not None and _is_raised(run, styles):
            settings.insert(0, etree.Element(f"{_WORD}vertAlign", {f"{_WORD}val": "superscript"}))
    for row in list(part.iter(f"{_WORD}tr")):
        if skipped := int(_setting(row, "trPr", "gridBefore") or 0):
            for _ in range(min(skipped, _WIDEST_CELL)):
                row.insert(0, etree.Element(f"{_WORD}tc"))


def _is_hidden(run: Any, styles: dict[str, Any]) -> bool:
    return (_run_setting(run, styles, "vanish") or "off") not in ("0", "false", "off")


def _is_raised(run: Any, styles: dict[str, Any]) -> bool:
    is_moved_up = re.match(r"[0.]*[1-9]", _run_setting(run, styles, "position") or "")
    return bool(is_moved_up) or _run_setting(run, styles, "vertAlign") == "superscript"


def _run_setting(run: Any, styles: dict[str, Any], setting: str) -> str | None:
    """The run's own setting decides, then its style's, then that of its paragraph's style."""
    paragraph = next(run.iterancestors(f"{_WORD}p"), run)
    deciders = [run]
    for name in (_setting(run, "rPr", "rStyle"), _setting(paragraph, "pPr", "pStyle")):
        while name and name in styles and styles[name] not in deciders:
            deciders.append(styles[name])
            name = _setting(styles[name], "basedOn")
    return next(filter(None, (_setting(one, "rPr", setting) for one in deciders)), None)


def _setting(element: Any, *path: str) -> str | None:
    found = element.find("/".join(_WORD + name for name in path))
    return None if found is None else str(found.get(f"{_WORD}val", "on"))
