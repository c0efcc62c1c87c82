"""The search attributes that make a list one query. Without them everything works, and lists scan.

They bypass encryption, so they hold only times and the author's names, and with a key, hashes of those.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributeUpdate
from temporalio.service import RPCError, RPCStatusCode

from onlyif.store.cipher import Cipher

STATUS = SearchAttributeKey.for_keyword("OnlyifStatus")
QUESTION = SearchAttributeKey.for_keyword("OnlyifQuestion")
# When the last turn ended; and, only while it needs an operator, since when.
ACTIVE = SearchAttributeKey.for_datetime("OnlyifActive")
SINCE = SearchAttributeKey.for_datetime("OnlyifSince")
NEEDS_OPERATOR = ("handed_over", "spending_limit", "undelivered", "approval", "attention")

_KEYWORD, _DATETIME = (
    IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    IndexedValueType.INDEXED_VALUE_TYPE_DATETIME,
)
_TYPES = {STATUS.name: _KEYWORD, QUESTION.name: _KEYWORD, ACTIVE.name: _DATETIME, SINCE.name: _DATETIME}
_DEADLINE = timedelta(seconds=10)

INSTRUCTION = (
    "Lists are slow until the namespace has four search attributes: OnlyifStatus and OnlyifQuestion of type "
    "Keyword, OnlyifActive and OnlyifSince of type Datetime. Add each with `temporal operator "
    "search-attribute create --name NAME --type TYPE`, or on Temporal Cloud in the namespace's settings. "
    "Then run `onlyif migrate`."
)


async def usable(temporal: Client) -> bool:
    """Whether the namespace has them. It asks as a list would, which needs no admin rights."""
    known = " AND ".join(f"{name} IS NULL" for name in _TYPES)
    try:
        await temporal.count_workflows(f"WorkflowId = 'onlyif' AND {known}", rpc_timeout=_DEADLINE)
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise
        return False
    return True


async def register(temporal: Client) -> bool:
    """Add them where this client is allowed to. Gives whether they can be used now."""
    with suppress(RPCError):
        if await usable(temporal):
            return True
        request = AddSearchAttributesRequest(namespace=temporal.namespace, search_attributes=_TYPES)
        await temporal.operator_service.add_search_attributes(request, timeout=_DEADLINE)
        return await usable(temporal)
    return False


def set_attributes(values: dict[str, Any] | None) -> None:
    """In a workflow, from recorded values. None removes one."""
    if values:
        updates: list[SearchAttributeUpdate[Any]] = []
        for key in (STATUS, QUESTION, ACTIVE, SINCE):
            value: Any = values[key.name]
            value = datetime.fromisoformat(value) if value and key in (ACTIVE, SINCE) else value
            if value != workflow.info().typed_search_attributes.get(key):
                updates.append(key.value_set(value) if value else key.value_unset())
        workflow.upsert_search_attributes(updates)


def folded(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def stored(cipher: Cipher, name: str) -> str:
    """A status or a question's name, as its attribute holds it."""
    return f"{cipher.ids[0]}:{cipher.digest(folded(name).encode())[:16]}" if cipher.ids else folded(name)


def named(cipher: Cipher, attribute: str, name: str) -> str:
    """A condition for that name. What was stored under another key, or none, has to be checked by reading."""
    condition = matching(attribute, stored(cipher, name))
    return f"({condition} OR {attribute} NOT STARTS_WITH '{cipher.ids[0]}:')" if cipher.ids else condition


def matching(attribute: str, value: str, *, start_only: bool = False) -> str:
    """A condition of a visibility query. It may match more than the value, so check what it finds."""
    # Temporal's SQL stores find nothing for a value with a backslash or a double quote, however escaped.
    start = re.split(r"""['"\\]""", value)[0]
    return f"{attribute} {'STARTS_WITH' if start_only or start != value else '='} '{start}'"
