"""Finds Temporal's command line, which holds the embedded server, and fetches it once if need be."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from onlyif.errors import Unavailable

VERSION = "1.7.0"


async def find() -> Path:
    if found := shutil.which("temporal"):
        return Path(found).absolute()
    cache = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "onlyif"
    binary = cache / f"temporal-{VERSION}{'.exe' if os.name == 'nt' else ''}"
    if not binary.exists():
        try:
            await _fetch(binary)
        except Exception as error:  # Neither downloader's errors share a base class.
            raise Unavailable(
                f"Temporal's server could not be fetched into {cache}: {error}. Check the network, or "
                "put the `temporal` command on PATH, or set TEMPORAL_ADDRESS to a running cluster."
            ) from None
    return binary


async def _fetch(binary: Path) -> None:
    from filelock import AsyncFileLock

    binary.parent.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(binary.parent / "fetch.lock", timeout=600):
        if not binary.exists():
            print(f"Fetching Temporal's server, once, into {binary.parent} ...", file=sys.stderr)
            # Moved into place whole, so an interrupted download is never taken for the program.
            with tempfile.TemporaryDirectory(dir=binary.parent) as scratch:
                download = _from_conda_forge if sys.platform == "linux" else _from_temporal
                (await download(Path(scratch))).replace(binary)


async def _from_conda_forge(scratch: Path) -> Path:
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"],
        [f"temporalio-cli =={VERSION}"],
        gateway=Gateway(cache_dir=scratch / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, scratch / "env", cache_dir=scratch / "packages", show_progress=False)
    return scratch / "env" / "bin" / "temporal"


async def _from_temporal(scratch: Path) -> Path:
    from temporalio.testing import WorkflowEnvironment

    # The SDK downloads only as part of starting a server.
    started = await WorkflowEnvironment.start_local(
        download_dest_dir=str(scratch), dev_server_download_version=f"v{VERSION}"
    )
    await started.shutdown()
    return next(scratch.glob("temporal*"))
