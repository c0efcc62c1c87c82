"""Waiting for what a conversation does after its reply."""

import asyncio


async def rewordings_made(client, id):
    async with asyncio.timeout(30):
        while True:
            described = (await client.temporal.get_workflow_handle(id).describe()).raw_description
            if not (described.pending_activities or described.HasField("pending_workflow_task")):
                return
            await asyncio.sleep(0.02)
