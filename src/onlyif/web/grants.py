"""What makes a token revocable: a record in the content store, which every `serve` process shares."""

import secrets
from contextlib import suppress

from onlyif import limits
from onlyif.errors import InputError, NotFound
from onlyif.flow.calls import digest
from onlyif.store import Store

# In place of a conversation's id, which cannot hold a control character.
FOLDER = "\0grants"
# The name under which the ledger records whoever uses ONLYIF_TOKEN itself.
ADMIN = "admin"


class Grants:
    """A grant is named `KIND/.../RANDOM`. It holds its owner's name, or nothing once it has ended."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def give(self, kind: str, owner: str) -> str:
        grant = f"{kind}/{secrets.token_hex(8)}"
        await self._store.put(FOLDER, grant, owner.encode())
        return grant

    async def end(self, grant: str) -> None:
        await self._store.put(FOLDER, grant, b"")

    async def owner(self, grant: str) -> str:
        with suppress(NotFound):
            return (await self._store.get(FOLDER, grant)).decode()
        return ""

    async def operators(self, name: str | None = None) -> dict[str, str]:
        """The operators' names, by grant."""
        grants = await self._store.names(FOLDER, _kind_for(name) if name else "operators/")
        return {grant: owner for grant in grants if (owner := await self.owner(grant))}

    async def add_operator(self, name: str) -> str:
        if name.casefold() == ADMIN:
            raise InputError(f"{ADMIN} is the name of ONLYIF_TOKEN itself. Choose another.")
        if await self.operators(name):
            raise InputError(f"{name} has a token already. To replace it, revoke it first.")
        return await self.give(_kind_for(name), name)

    async def revoke_operator(self, name: str) -> None:
        if not (grants := await self.operators(name)):
            raise NotFound(f"No operator named {name!r} has a token. `token` lists those who have.")
        for grant in grants:
            await self.end(grant)


def operator_name(typed: str) -> str:
    return limits.clean_id("The operator's name", " ".join(typed.split()))


def _kind_for(name: str) -> str:
    return f"operators/{digest(name.casefold())}"
