"""Finds Temporal's command line, which holds the embedded server, and fetches it once if need be."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from onlyif.errors import Unavailable
from onlyif.store.places import write_file

# The command line that is fetched, and the server inside it.
VERSION, SERVER = "1.7.0", "1.31"
_VERSIONS = re.compile(r"(?P<command>\d[\w.-]*) \(Server (?P<server>\d+\.\d+)[^)]*\)")


async def for_home(home: Path) -> Path:
    """The dev server never migrates a database, so a home keeps to the version that made it."""
    record = home / "server.version"
    if not (home / "temporal.db").exists():
        program = await find()
        if made_by := await _versions_of(program):
            write_file(record, made_by.encode())
        return program
    # A home from before this record has its version at the top of the server's log.
    texts = [file.read_text(errors="replace") for file in (record, home / "server.log") if file.exists()]
    if not (found := next(filter(None, map(_VERSIONS.search, texts)), None)):
        return await find()
    if not record.exists():
        write_file(record, found[0].encode())
    for folder in os.get_exec_path():
        if (
            (on_path := shutil.which("temporal", path=folder))
            and (versions := _VERSIONS.search(await _versions_of(Path(on_path))))
            and versions["server"] == found["server"]
        ):
            return Path(on_path).absolute()
    version = VERSION if found["server"] == SERVER else found["command"]
    try:
        if version.startswith("0.0.0"):
            raise Unavailable("Its version of `temporal` is not known, so it cannot be fetched.")
        return await _cached(version)
    except Unavailable as error:
        raise Unavailable(
            f"Only Temporal server {found['server']} can read the database in {home}. Put a `temporal` "
            f"command with that server on PATH, or set ONLYIF_HOME to a new folder to start afresh. {error}"
        ) from None


async def _versions_of(program: Path) -> str:
    """Such as "1.7.0 (Server 1.31.0, UI 2.49.1)". Empty if the program does not say."""
    with suppress(OSError, subprocess.SubprocessError):
        said = await asyncio.to_thread(lambda: subprocess.check_output([program, "--version"], timeout=60))
        if found := _VERSIONS.search(str(said)):
            # A build that does not know its own version can be fetched again only if it is ours.
            return found[0].replace("0.0.0-DEV", VERSION) if found["server"] == SERVER else found[0]
    return ""


async def find() -> Path:
    found = shutil.which("temporal")
    return Path(found).absolute() if found else await _cached(VERSION)


async def _cached(version: str) -> Path:
    cache = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "onlyif"
    binary = cache / f"temporal-{version}{'.exe' if os.name == 'nt' else ''}"
    if not binary.exists():
        try:
            await _fetch(binary, version)
        except Exception as error:  # Neither downloader's errors share a base class.
            raise Unavailable(
                f"Temporal's server could not be fetched into {cache}: {error}. Check the network, or "
                "put the `temporal` command on PATH, or set TEMPORAL_ADDRESS to a running cluster."
            ) from None
    return binary


async def _fetch(binary: Path, version: str) -> None:
    from filelock import AsyncFileLock

    binary.parent.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(binary.parent / "fetch.lock", timeout=600):
        if not binary.exists():
            print(f"Fetching Temporal's server, once, into {binary.parent} ...", file=sys.stderr)
            # Moved into place whole, so an interrupted download is never taken for the program.
            with tempfile.TemporaryDirectory(dir=binary.parent) as scratch:
                download = _from_conda_forge if sys.platform == "linux" else _from_temporal
                (await download(Path(scratch), version)).replace(binary)


async def _from_conda_forge(scratch: Path, version: str) -> Path:
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"],
        [f"temporalio-cli =={version}"],
        gateway=Gateway(cache_dir=scratch / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, scratch / "env", cache_dir=scratch / "packages", show_progress=False)
    return scratch / "env" / "bin" / "temporal"


async def _from_temporal(scratch: Path, version: str) -> Path:
    from temporalio.testing import WorkflowEnvironment

    # The SDK downloads only as part of starting a server.
    started = await WorkflowEnvironment.start_local(
        download_dest_dir=str(scratch), dev_server_download_version=f"v{version}"
    )
    await started.shutdown()
    return next(scratch.glob("temporal*"))
