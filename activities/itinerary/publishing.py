"""The itinerary job's database: each caller's jobs, and the published routes."""

import asyncio
import os
from datetime import date

from sqlalchemy import Column, Connection, Date, MetaData, String, Table, Text, func, select

from activities.database import Database
from activities.itinerary.files import files_of
from onlyif import Artifact, IdempotencyKey, InputError, Refused, effect, lookup, provided, save
from rules.itinerary.policy import publishable
from rules.itinerary.records import Route

QUOTA = 20

tables = MetaData()
jobs = Table(
    "itinerary_jobs",
    tables,
    Column("key", String, primary_key=True),
    Column("caller", String, nullable=False, index=True),
    Column("day", Date, nullable=False),
)
routes = Table(
    "itinerary_routes",
    tables,
    Column("key", String, primary_key=True),
    Column("title", String, nullable=False),
    Column("policy", String, nullable=False),
    Column("route", Text, nullable=False),
)


def open_library() -> Database:
    return Database("itineraries", tables)


@effect()
async def admit(
    caller: str, day: date, key: IdempotencyKey, library: Database = provided(open_library)
) -> Refused | None:
    """Count this job, once, against its caller's quota for the day."""
    quota = os.getenv("ITINERARY_QUOTA", "").strip() or str(QUOTA)
    if not quota.isdecimal():
        raise InputError(f"ITINERARY_QUOTA is {quota!r}. Set it to a number of jobs a day.")

    def count(db: Connection) -> Refused | None:
        if db.scalar(select(jobs.c.key).where(jobs.c.key == key)):
            return None
        used = db.execute(select(func.count()).where(jobs.c.caller == caller, jobs.c.day == day)).scalar_one()
        if used >= int(quota):
            return Refused(
                f"the caller's quota of {quota} a day is used up. Start a new job after 00:00 UTC."
            )
        db.execute(jobs.insert().values(key=key, caller=caller, day=day))
        return None

    return await library.write(count)


def _stored(db: Connection, key: str) -> Route | None:
    stored = db.scalar(select(routes.c.route).where(routes.c.key == key))
    return Route.model_validate_json(stored) if stored else None


@lookup(pinned=True)
async def find_route(key: str, library: Database = provided(open_library)) -> Route | None:
    """Pinned, so that a job which has to try `publish` again does not take its own route for another's."""
    return await library.read(lambda db: _stored(db, key))


@lookup(fresh=True)
async def find_route_by_title(key: str, library: Database = provided(open_library)) -> Route | None:
    """For a job with no book. Fresh, since another job may publish the route while this one is paused."""
    return await library.read(lambda db: _stored(db, key))


@effect(only_if=[publishable], once_per="route.key")
async def publish(route: Route, key: IdempotencyKey, library: Database = provided(open_library)) -> Route:
    """The first route to be published under a key stands, and is the one returned."""

    def insert(db: Connection) -> Route:
        if first := _stored(db, route.key):
            return first
        db.execute(
            routes.insert().values((route.key, route.work.title, route.policy, route.model_dump_json()))
        )
        return route

    return await library.write(insert)


@lookup
async def render_files(route: Route) -> list[Artifact]:
    """This job's own copies of the route: JSON, GeoJSON and the map page."""
    files = await asyncio.to_thread(files_of, route)
    return [await save(name, text.encode(), media_type) for name, media_type, text in files]
