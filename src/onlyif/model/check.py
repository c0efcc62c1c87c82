"""What can be known of a prompt before any call: that its template fits its input, and the API its output."""

from collections.abc import Iterator, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from jinja2 import TemplateSyntaxError, meta, nodes
from pydantic import BaseModel, PydanticUserError

from onlyif.errors import DefinitionError
from onlyif.flow.prompt import AnyPrompt
from onlyif.flow.schemas import RECURSION, inlined
from onlyif.model.template import CACHE_BREAKS, JINJA, offers

OPTIONAL_FIELDS = 24
UNION_FIELDS = 16


def check_prompt(prompt: AnyPrompt, source: str | None = None) -> None:
    """Raise `DefinitionError` if the prompt cannot work, with its own template or with `source`."""
    where = f"The template of the prompt {prompt.name}" + (f" ({prompt.path.name})" if source is None else "")
    source = prompt.source if source is None else source
    if not source.strip():
        raise DefinitionError(f"{where} is empty. Write what the model should do.")
    try:
        _check_template(JINJA.parse(source), prompt.input)
        JINJA.compile(source)
    except TemplateSyntaxError as error:
        raise DefinitionError(f"{where}, line {error.lineno}: {error.message}") from None
    if fault := next(_schema_faults(prompt.output), None):
        raise DefinitionError(f"The API cannot take the output of the prompt {prompt.name}: {fault}")


def _check_template(tree: nodes.Template, input: type[BaseModel]) -> None:
    for other in tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):
        raise TemplateSyntaxError(
            "it uses another file. A template is complete: paste the text in.", other.lineno
        )
    # Jinja itself reports an unknown filter inside an `if` only when that branch runs.
    for kind, known in ((nodes.Filter, JINJA.filters), (nodes.Test, JINJA.tests)):
        for use in tree.find_all(kind):
            if use.name not in known:
                raise TemplateSyntaxError(f"there is no {kind.__name__.lower()} {use.name!r}.", use.lineno)
    names = list(tree.find_all(nodes.Name))
    for extra in [name for name in names if name.name == "cache_break"][CACHE_BREAKS:]:
        raise TemplateSyntaxError(f"it has over {CACHE_BREAKS} cache breaks. Take one out.", extra.lineno)
    looped = {id(loop.target) for loop in tree.find_all(nodes.For)}
    assigned = {name.name for name in names if name.ctx != "load" and id(name) not in looped}
    # Jinja counts a name as undeclared when it is set only inside an `if`.
    free = meta.find_undeclared_variables(tree) - assigned
    for name in names:
        if name.name in free:
            _field(input, name.name, name.lineno)
    _type_of(tree, {name: field.annotation for name, field in input.model_fields.items()}, assigned)


def _bare(annotation: Any) -> Any:
    """The type without its marks and without `| None`."""
    if get_origin(annotation) is Annotated:
        return _bare(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        options = [option for option in get_args(annotation) if option is not NoneType]
        return _bare(options[0]) if len(options) == 1 else None
    return annotation


def _field(owner: Any, name: str, line: int) -> Any:
    if not (isinstance(owner, type) and issubclass(owner, BaseModel)):
        return None
    if not offers(owner, name) and owner.model_config.get("extra") != "allow":
        known = ", ".join(owner.model_fields) or "none"
        raise TemplateSyntaxError(f"{owner.__name__} has no field {name!r}. Its fields are: {known}.", line)
    return owner.model_fields[name].annotation if name in owner.model_fields else None


def _item(owner: Any) -> Any:
    listed = get_origin(owner) in (list, set, frozenset, Sequence) or get_args(owner)[1:] == (...,)
    return get_args(owner)[0] if listed else None


def _type_of(node: nodes.Node, scope: dict[str, Any], assigned: set[str]) -> Any:
    """Check every attribute under the node. Gives the node's type, or None where only running would tell."""
    if isinstance(node, nodes.Name):
        return None if node.name in assigned else _bare(scope.get(node.name))
    if isinstance(node, nodes.For):
        item = _item(_type_of(node.iter, scope, assigned))
        inner = scope | {node.target.name: item} if isinstance(node.target, nodes.Name) else scope
        for child in node.iter_child_nodes(only=("body", "test")):
            _type_of(child, inner, assigned)
        for child in node.else_:
            _type_of(child, scope, assigned)
        return None
    types = [_type_of(child, scope, assigned) for child in node.iter_child_nodes()]
    if isinstance(node, nodes.Getattr):
        return _bare(_field(types[0], node.attr, node.lineno))
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        key = node.arg.value
        return _bare(_field(types[0], key, node.lineno) if isinstance(key, str) else _item(types[0]))
    return None


def _schema_faults(output: type[BaseModel]) -> Iterator[str]:
    try:
        root = inlined(output.model_json_schema())
    except PydanticUserError as error:
        yield f"{output.__name__} has no JSON schema ({error.message}). Use plain types and models."
        return
    seen: list[dict[str, Any]] = []
    optional, unions = [], []

    def walk(schema: dict[str, Any], where: str) -> Iterator[str]:
        if name := schema.get(RECURSION):
            yield f"{where} holds a {name} inside a {name}. Use a flat list, with ids for the links."
            return
        # A model that is used twice counts once.
        if "properties" in schema and schema in seen:
            return
        seen.append(schema)
        if not schema.keys() & {"type", "anyOf", "oneOf", "allOf", "enum", "const"}:
            yield f"{where} can be anything. Give it a type."
        if "prefixItems" in schema:
            yield f"{where} is a tuple. Use a model with named fields."
        if schema.get("type") == "object" and "properties" not in schema:
            yield f"{where} is a dict. Use a model, or a list of models with a key and a value."
        for name, field in schema.get("properties", {}).items():
            if name not in schema.get("required", ()):
                optional.append(name)
            if field.keys() & {"anyOf", "oneOf"}:
                unions.append(name)
            yield from walk(field, f"{where}.{name}")
        parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
        for part in [*parts, schema["items"]] if "items" in schema else parts:
            yield from walk(part, where)

    yield from walk(root, output.__name__)
    if len(optional) > OPTIONAL_FIELDS:
        yield f"it has {len(optional)} fields with defaults; the limit is {OPTIONAL_FIELDS}. Require some."
    if len(unions) > UNION_FIELDS:
        yield f"it has {len(unions)} unions, `X | None` too; the limit is {UNION_FIELDS}. Split the prompt."
