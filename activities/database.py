"""The sample back ends' databases: SQLite files in ONLYIF_HOME, or the one at SAMPLE_DATABASE_URL."""

import asyncio
import os
from collections.abc import Callable
from typing import Self, TypeVar

from sqlalchemy import URL, Connection, Engine, MetaData, create_engine, inspect, text

from onlyif import Settings

T = TypeVar("T")


class Database:
    """Made, and filled by `seed`, when it is first opened. Work runs in a thread, inside one transaction."""

    def __init__(self, name: str, tables: MetaData, seed: Callable[[Connection], None] | None = None) -> None:
        self.name, self.tables, self.seed = name, tables, seed

    def __enter__(self) -> Self:
        url = os.getenv("SAMPLE_DATABASE_URL")
        self._engine = create_engine(url, pool_pre_ping=True) if url else self._sqlite()
        self._write(self._create)
        return self

    def __exit__(self, *error: object) -> None:
        self._engine.dispose()

    async def read(self, work: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self._engine.connect() as connection:
                return work(connection)

        return await asyncio.to_thread(run)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Writers take turns, across processes, so what `work` reads still holds when it writes."""
        return await asyncio.to_thread(self._write, work)

    def _write(self, work: Callable[[Connection], T]) -> T:
        with self._engine.begin() as connection:
            if self._engine.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(text("SELECT pg_advisory_xact_lock(hashtext(:name))"), {"name": self.name})
            return work(connection)

    def _sqlite(self) -> Engine:
        home = Settings.load().home
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = URL.create("sqlite", database=str(home / f"{self.name}.db"))
        return create_engine(file, connect_args={"timeout": 20})

    def _create(self, connection: Connection) -> None:
        new = not any(inspect(connection).has_table(name) for name in self.tables.tables)
        self.tables.create_all(connection)
        if new and self.seed:
            self.seed(connection)
