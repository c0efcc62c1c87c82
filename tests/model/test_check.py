"""A prompt that cannot work is refused before a worker starts."""

import subprocess
import sys
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, create_model

from onlyif import DefinitionError, Prompt
from onlyif.model.check import check_prompt
from onlyif.model.template import render_blocks


class Item(BaseModel):
    title: str

    @property
    def loud(self):
        return self.title.upper()


class Basket(BaseModel):
    items: list[Item]
    gift: Annotated[Item, "mark"] | None = None
    day: date = date(2027, 3, 9)


class Tree(BaseModel):
    branches: "list[Tree]"


pack = Prompt("pack", Basket, Item)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{% for item in items if item.title %}{{ loop.index }} {{ item.loud }}{% endfor %}", "1 CAFÉ"),
        ("{% for gift in ['a'] %}{{ gift.upper() }}{% endfor %}", "A"),
        ("{% if not gift %}{% set n = 2 %}{% endif %}{{ n }}", "2"),
        ("{% set gift = day %}{{ gift.year }}", "2027"),
        ("{% macro show(gift) %}{{ gift.year }}{% endmacro %}{{ show(day) }}", "2027"),
        ("{{ items | tojson }} {{ items[0] }}", '[{"title": "café"}] {"title": "café"}'),
        ("{{ range(2) | join }} {{ day.strftime('%A') }}", "01 Tuesday"),
    ],
)
def test_a_sound_template_passes_and_renders(source, text):
    check_prompt(pack, source)
    assert "".join(render_blocks(source, Basket(items=[Item(title="café")]), {})) == text


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("Hello\n{{ itmes }}", "line 2: Basket has no field 'itmes'. Its fields are: items, gift, day"),
        ("{% if false %}{{ gift.price }}{% endif %}", "Item has no field 'price'"),
        ("{% for item in items %}{{ item['price'] }}{% endfor %}", "Item has no field 'price'"),
        ("{{ items[0].price }}", "Item has no field 'price'"),
        ("{% for item in items %}{% endfor %}{{ item }}", "Basket has no field 'item'"),
        ("{{ gift.parse_file('x') }}", "Item has no field 'parse_file'"),
        ("{% if gift %}{{ gift | tojsn }}{% endif %}", "no filter 'tojsn'"),
        ("{% include 'a' %}", "another file"),
        ("{% extends 'a' %}", "another file"),
        ("{% import 'a' as a %}", "another file"),
        ("{% from 'a' import b %}", "another file"),
        ("{{ items", "line 1"),
        (" \n", "empty"),
    ],
)
def test_a_broken_template_is_refused_with_its_line(source, complaint):
    with pytest.raises(DefinitionError, match="prompt pack") as refusal:
        check_prompt(pack, source)
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"a": dict[str, int]}, "Out.a is a dict"),
        ({"a": list[tuple[int, str]] | None}, "Out.a is a tuple"),
        ({"a": Any}, "Out.a can be anything"),
        ({"a": list}, "Out.a can be anything"),
        ({"a": Tree}, "Out.a.branches holds a Tree inside a Tree"),
        ({f"a{n}": (int, 0) for n in range(25)}, "25 fields with defaults; the limit is 24"),
        ({f"a{n}": int | None for n in range(17)}, "17 unions"),
    ],
)
def test_an_output_that_the_api_cannot_take_is_refused(fields, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        check_prompt(Prompt("pack", Basket, create_model("Out", **fields)), "Go.")


def test_checking_needs_no_sdk_and_passes_an_ordinary_output():
    fields = {"a": Item, "b": list[Item], "c": Literal["x", 1] | None, "d": (int, Field(1, le=3)), "e": date}
    check_prompt(Prompt("pack", Basket, create_model("Out", **fields)), "Go.")
    code = "import sys, onlyif.model.check, onlyif.testing.messages; print('anthropic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
