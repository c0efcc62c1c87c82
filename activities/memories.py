"""What the assistant knows of each signed-in user. To see or erase it:

python -m activities.memories show USER
python -m activities.memories erase USER
"""

import argparse
import asyncio
import hashlib
from datetime import UTC, datetime

from sqlalchemy import Column, Connection, MetaData, String, Table, Text, select, text

from activities.database import Database
from onlyif import IdempotencyKey, effect, lookup, provided
from rules.assistant import Edit, Stored, edited, listed

tables = MetaData()
memories = Table(
    "assistant_memories",
    tables,
    # A digest of the user's id. The row outlives an erasure, to tell their conversations of it.
    Column("owner", String, primary_key=True),
    Column("memory", Text, nullable=False),
)
writes = Table("assistant_writes", tables, Column("key", String, primary_key=True))


def open_memories() -> Database:
    return Database("assistant", tables)


# Pinned, so that a write that is tried again is the same write.
@lookup(pinned=True)
async def recall(user: str, database: Database = provided(open_memories)) -> Stored:
    return await database.read(lambda db: _read(db, user))


@effect(stands=True)
async def memorize(
    user: str, edit: Edit, key: IdempotencyKey, database: Database = provided(open_memories)
) -> None:
    def write_once(db: Connection) -> None:
        if not db.scalar(select(writes.c.key).where(writes.c.key == key)):
            db.execute(writes.insert().values(key=key))
            _write(db, user, edit)

    await database.write(write_once)


async def erase(user: str, database: Database) -> int:
    """Gives the number of facts that were erased."""
    before = await database.write(lambda db: _write(db, user, Edit(erased_on=datetime.now(UTC).date())))
    return len(before.facts)


def _owner(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()


def _read(db: Connection, user: str) -> Stored:
    memory = db.scalar(select(memories.c.memory).where(memories.c.owner == _owner(user)))
    return Stored.model_validate_json(memory) if memory else Stored()


def _write(db: Connection, user: str, edit: Edit) -> Stored:
    """Gives what was there before."""
    if db.dialect.name == "sqlite":
        # Otherwise the words of a deleted row can stay in the file.
        db.execute(text("PRAGMA secure_delete = ON"))
    before = _read(db, user)
    db.execute(memories.delete().where(memories.c.owner == _owner(user)))
    db.execute(memories.insert().values(owner=_owner(user), memory=edited(before, edit).model_dump_json()))
    return before


async def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Show or erase what the assistant knows of a user.")
    parser.add_argument("verb", choices=["show", "erase"])
    parser.add_argument("user")
    options = parser.parse_args(arguments)
    with open_memories() as database:
        if options.verb == "show":
            stored = await database.read(lambda db: _read(db, options.user))
            print(f"Known of {options.user}:{listed(stored.facts)}")
        else:
            count = await erase(options.user, database)
            print(f"Facts erased: {count}. To erase the user's conversations too, run `onlyif erase ID`.")


if __name__ == "__main__":
    asyncio.run(main())
