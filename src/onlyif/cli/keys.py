"""Commands for encryption keys and operators' tokens."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def key(
    used: Annotated[bool, typer.Option("--used", help="List the ids of the keys in use instead.")] = False,
    forget: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Stop requiring this key. What it encrypted still needs it."),
    ] = None,
) -> None:
    """Print a new key for ONLYIF_ENCRYPTION_KEYS."""
    import asyncio

    from onlyif.store.cipher import new_key

    if used or forget is not None:
        asyncio.run(_keys_in_use(forget))
    else:
        print(new_key())


async def _keys_in_use(forget: str | None) -> None:
    from onlyif.errors import NotFound
    from onlyif.runtime.connection import connect_unguarded
    from onlyif.runtime.keys import KeyRecord
    from onlyif.settings import Settings
    from onlyif.store.cipher import Cipher

    settings = Settings.load()
    held = Cipher(settings.encryption_keys).ids
    client, _ = await connect_unguarded(settings)
    record = KeyRecord(client, settings)
    if forget is not None:
        if (forget := forget.strip().lower()) not in await record.ids():
            raise NotFound("No key in use has that id. `onlyif key --used` lists them.")
        await record.mark(forget, used=False)
    lines = [
        f"{key_id}  {f'key {held.index(key_id) + 1} in' if key_id in held else 'missing from'} "
        "ONLYIF_ENCRYPTION_KEYS"
        for key_id in await record.ids()
    ]
    print("\n".join(lines) or "No key is in use.")


@commands.command()
def token(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The operator's name.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="End it, and all that was made with it.")] = False,
) -> None:
    """Print a new token for an operator. With no name, list who has one."""
    import asyncio

    from onlyif.errors import InputError
    from onlyif.settings import Settings
    from onlyif.store import Store
    from onlyif.web.grants import Grants, operator_name
    from onlyif.web.tokens import Operator, Tokens, operator_token

    settings = Settings.load()
    # With no token here this is the wrong folder or machine, and `serve` would never see the change.
    tokens, grants = Tokens(operator_token(settings)), Grants(Store(settings))
    if name is None and revoke:
        raise InputError("--revoke needs a name. Write `token NAME --revoke`.")
    if name is None:
        print("\n".join(sorted(asyncio.run(grants.operators()).values())) or "No operator has a token.")
    elif revoke:
        asyncio.run(grants.revoke_operator(name := operator_name(name)))
        print(f"Revoked the token of {name}.")
    else:
        grant = asyncio.run(grants.add_operator(name := operator_name(name)))
        print(tokens.seal(Operator(name=name, grants=[grant])))
