"""Brings what was stored earlier up to date, so that lists are quick and jobs outlast retention."""

from contextlib import suppress
from typing import Any

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from onlyif.errors import NotFound, Unavailable
from onlyif.flow.calls import dump
from onlyif.ledger.history import DEADLINE, asking, read
from onlyif.ledger.indexing import delete_index
from onlyif.runtime import names, search
from onlyif.runtime.archive import keep_run, kept_value
from onlyif.runtime.client import Client
from onlyif.store.cipher import Cipher


async def migrate(client: Client) -> tuple[int, int]:
    """Ask each open conversation that lacks today's search attributes to set them, which a worker then does,
    and copy each finished job to the content store. Gives how many of each. It is safe to repeat.

    It also encrypts the content store again, under the newest key, and deletes the reports' index.
    """
    await client.store.encrypt_again()
    await delete_index(client)
    temporal, cipher, asked, copied = client.temporal, Cipher(client.settings.encryption_keys), 0, 0
    if not await search.register(temporal):
        raise Unavailable(search.INSTRUCTION)
    stale = f"{search.STATUS.name} IS NULL"
    stale += f" OR {search.STATUS.name} NOT STARTS_WITH '{cipher.ids[0]}:'" if cipher.ids else ""
    ours = f"{search.matching('TaskQueue', client.settings.task_queue)} AND ({stale})"
    with asking():
        found = temporal.list_workflows(f"{ours} AND ExecutionStatus IN ('Running', 'Completed')")
        runs = [(r.id, r.run_id, r.status) async for r in found if names.MEMO in r.raw_info.memo.fields]
        for id, run_id, status in runs:
            handle = temporal.get_workflow_handle(id)
            try:
                if status == WorkflowExecutionStatus.RUNNING:
                    await handle.signal(names.MIGRATE, await _last_turn(client, id), rpc_timeout=DEADLINE)
                    asked += 1
                elif not await kept_value(temporal, client.store, id, names.ENDED):
                    outcome = await temporal.get_workflow_handle(id, run_id=run_id).result()
                    await keep_run(temporal, client.store, id, run_id, f"runs/last-{run_id}", outcome)
                    copied += 1
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
    return asked, copied


async def _last_turn(client: Client, id: str) -> dict[str, Any]:
    """A run that has taken no turn yet may not know when the last one ended, or with what status."""
    with suppress(NotFound):
        for turn in (await read(client, id, -1)).turns:
            if turn.ended and turn.status:
                return {"active": turn.ended.isoformat(), "status": dump(turn.status)}
    return {}
