"""A prompt's template: sandboxed Jinja, rendered from the typed input."""

import json
import secrets
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from jinja2 import StrictUndefined, Template, meta, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from onlyif import limits
from onlyif.flow.calls import jsonable
from onlyif.flow.state import Attachment

# About a million tokens, which no model's window exceeds.
RENDERED_CHARS = 4_000_000
# What `{{ cache_break }}` renders as. No value in a template can know it.
_BREAK = f"<{secrets.token_hex(16)}>"
CACHE_BREAKS = 3
_PYDANTIC = frozenset(dir(BaseModel)) - {"model_dump", "model_dump_json"}


def offers(model: type[BaseModel], name: str) -> bool:
    """Whether a template may use this name of a model: a field, or a property or method of the author's."""
    # Pydantic's own methods are kept out, since `parse_file` and `parse_raw` read files and unpickle.
    return name in model.model_fields or (name[:1] != "_" and name not in _PYDANTIC and hasattr(model, name))


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if isinstance(obj, BaseModel):
            return offers(type(obj), attr) or attr in (obj.model_extra or ())
        return not isinstance(obj, PurePath | type) and super().is_safe_attribute(obj, attr, value)


def tojson(value: Any, indent: int | None = None) -> str:
    # With the slash escaped, a value cannot close the tag that a template wraps it in.
    return json.dumps(jsonable(value), ensure_ascii=False, indent=indent).replace("</", "<\\/")


@pass_context
def _text_of(context: Context, file: Attachment) -> str:
    # Under a key that no template can spell.
    files: Mapping[str, bytes] = context["the files"]
    if not isinstance(file, Attachment) or file.ref not in files:
        raise TypeError("`text` takes a text attachment of the input")
    return files[file.ref].decode("utf-8-sig")


def _shown(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    return tojson(value) if isinstance(value, BaseModel | dict | list) else value


JINJA = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_shown)
JINJA.filters |= {"tojson": tojson, "text": _text_of}
JINJA.globals["cache_break"] = _BREAK


@lru_cache(maxsize=256)
def _compiled(source: str, model: type[BaseModel]) -> tuple[Template, list[str]]:
    names = meta.find_undeclared_variables(JINJA.parse(source)) | JINJA.globals.keys()
    return JINJA.from_string(source), [name for name in names if offers(model, name)]


@lru_cache(maxsize=256)
def reads_files(source: str) -> bool:
    return any(use.name == "text" for use in JINJA.parse(source).find_all(nodes.Filter))


def render_blocks(source: str, input: BaseModel, files: Mapping[str, bytes]) -> list[str]:
    """The text, cut at each `{{ cache_break }}`. Every block but the last is to be cached."""
    *fixed, rest = _text(source, input, files).replace(f"{_BREAK}\n", _BREAK).split(_BREAK)
    blocks = [""]
    for part in fixed:
        blocks[-1] += part
        # The API refuses a blank block.
        if part.strip() and len(blocks) <= CACHE_BREAKS:
            blocks.append("")
    blocks[-1] += rest
    return blocks


def _text(source: str, input: BaseModel, files: Mapping[str, bytes]) -> str:
    template, names = _compiled(source, type(input))
    parts, size = [], 0
    for part in template.generate({name: getattr(input, name) for name in names} | {"the files": files}):
        parts.append(part)
        size += len(part)
        if size > RENDERED_CHARS:
            limits.within("Its text", size, RENDERED_CHARS, "characters or more", "Give it less.")
    return "".join(parts)
