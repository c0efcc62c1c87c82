"""Where the content store keeps its bytes. Both places block, so the store calls them in a thread."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from onlyif.errors import InputError, Unavailable


@contextmanager
def on_disk(item: str) -> Iterator[None]:
    """Turns a disk's refusal into an error that a person can act on."""
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"{item} cannot be used: {error.strerror or error}. "
            "Check the disk's free space and the folder's permissions, then try again."
        ) from None


def make_folder(folder: Path) -> None:
    """Makes each missing level private, and durable in its parent."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync(folder.parent)


def write_file(file: Path, data: bytes, *, replace: bool = True) -> None:
    """All or nothing, readable by its owner alone, and on the disk when this returns."""
    make_folder(file.parent)
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        with suppress(FileExistsError):
            (os.replace if replace else os.link)(draft, file)
    finally:
        Path(draft).unlink(missing_ok=True)
    _sync(file.parent)


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


class Folder:
    def __init__(self, home: Path) -> None:
        self._root = home / "store"
        self._item = f"The content store in {self._root}"

    def put(self, path: str, data: bytes, *, replace: bool = True) -> None:
        with on_disk(self._item):
            write_file(self._root / path, data, replace=replace)

    def get(self, path: str) -> bytes | None:
        with on_disk(self._item), suppress(FileNotFoundError):
            return (self._root / path).read_bytes()
        return None

    def names(self, folder: str) -> list[str]:
        top = self._root / folder
        with on_disk(self._item):
            return [
                f"{inner}/{name}".removeprefix("./")
                for path, _, names in os.walk(top, onerror=_raise_unless_gone)
                for inner in [Path(path).relative_to(top).as_posix()]
                for name in names
                if not name.startswith(".")
            ]

    def erase(self, folder: str) -> None:
        with on_disk(self._item), suppress(FileNotFoundError):
            shutil.rmtree(self._root / folder)
            _sync((self._root / folder).parent)


class Bucket:
    """s3://BUCKET/PREFIX. The endpoint and the credentials come from the standard AWS_* variables."""

    def __init__(self, url: str) -> None:
        from obstore.store import S3Store

        if not url.startswith("s3://") or "@" in url:
            raise InputError(
                "ONLYIF_STORE_URL is not of the form s3://BUCKET/PREFIX. Give the server in "
                "AWS_ENDPOINT_URL_S3, and credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        self._url = url
        with self._reached():
            # The default retries for three minutes; a caller is waiting, and Temporal retries activities.
            self._s3 = S3Store.from_url(
                url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
            )

    def put(self, path: str, data: bytes, *, replace: bool = True) -> None:
        from obstore.exceptions import AlreadyExistsError

        with self._reached(), suppress(AlreadyExistsError):
            self._s3.put(path, data, mode="overwrite" if replace else "create", use_multipart=False)

    def get(self, path: str) -> bytes | None:
        with self._reached():
            try:
                return bytes(self._s3.get(path).bytes())
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None

    def names(self, folder: str) -> list[str]:
        with self._reached():
            return [found["path"].removeprefix(f"{folder}/") for found in self._s3.list(folder).collect()]

    def erase(self, folder: str) -> None:
        if paths := [f"{folder}/{name}" for name in self.names(folder)]:
            with self._reached():
                self._s3.delete(paths)

    @contextmanager
    def _reached(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError) as error:
            cause = " ".join(str(error).partition("Debug source")[0].split())[:500]
            raise Unavailable(
                f"The content store at {self._url} cannot be used: {cause}. Check that the bucket "
                "exists, that its server is up and has space, and the AWS_* variables."
            ) from None
