"""The content store: what is too large for history, kept under the conversation it belongs to."""

import asyncio
import hashlib
import re
import time
from collections.abc import Set
from contextlib import suppress
from datetime import datetime

from onlyif.errors import InputError, NotFound
from onlyif.flow.state import Attachment
from onlyif.settings import Settings
from onlyif.store.attachments import base_name, media_type_of
from onlyif.store.cipher import Cipher, KeyMissing
from onlyif.store.places import Bucket, Folder

# No segment starts with a dot, so no name leads out of its conversation.
NAME = re.compile(r"[\w-][\w.-]{0,199}(/[\w-][\w.-]{0,199})*", re.ASCII)
_TOP_FOLDERS = ("conversations", "ended", "erased", "counts", "templates", "rewordings")


class Store:
    """A folder in ONLYIF_HOME, or the bucket at ONLYIF_STORE_URL. With a key, content is encrypted."""

    def __init__(self, settings: Settings) -> None:
        self._place = Bucket(settings.store_url) if settings.store_url else Folder(settings.home)
        self._cipher = Cipher(settings.encryption_keys)

    async def put(self, conversation_id: str, name: str, data: bytes) -> None:
        await self._put(_path(_folder(conversation_id), name), data)

    async def put_once(self, conversation_id: str, name: str, data: bytes) -> bytes:
        """Write only if nothing has that name, even among processes that race. Gives what is stored."""
        path = _path(_folder(conversation_id), name)
        await asyncio.to_thread(lambda: self._place.put(path, self._cipher.seal(data, path), replace=False))
        return await self.get(conversation_id, name)

    async def get(self, conversation_id: str, name: str) -> bytes:
        return await self._get(_path(_folder(conversation_id), name), f"{name!r} of {conversation_id!r}")

    async def names(self, conversation_id: str, prefix: str = "") -> list[str]:
        """The conversation's whole names that start with `prefix`, sorted."""
        names = await asyncio.to_thread(self._place.names, _folder(conversation_id))
        return sorted(name for name in names if name.startswith(prefix))

    async def erase(self, conversation_id: str) -> None:
        await asyncio.to_thread(self._place.erase, _folder(conversation_id))
        await asyncio.to_thread(self._place.erase, f"ended/{_hashed(conversation_id)}")

    async def mark_ended(self, conversation_id: str, task_queue: str, at: datetime) -> None:
        """Index a finished job, so that it can be found and erased once Temporal has forgotten it."""
        name = f"{_hashed(task_queue)[:16]}-{at.timestamp():.0f}"
        await self._put(f"ended/{_hashed(conversation_id)}/{name}", conversation_id.encode())

    async def ended_before(
        self, task_queue: str, moment: datetime, since: datetime | None = None
    ) -> set[str]:
        ids, earliest = set(), since.timestamp() if since else 0
        for name in await asyncio.to_thread(self._place.names, "ended"):
            queue, _, at = name.partition("/")[2].partition("-")
            if queue == _hashed(task_queue)[:16] and earliest <= int(at) < moment.timestamp():
                with suppress(NotFound):
                    ids.add((await self._get(f"ended/{name}", "such job")).decode())
        return ids

    async def mark_erased(self, conversation_id: str) -> None:
        """Leave the time, under a hash of the id, so that tokens made before it can be refused."""
        await self._put(_path("erased", _hashed(conversation_id)), repr(time.time()).encode())

    async def erased_at(self, conversation_id: str) -> float:
        """When this id was last erased, as `time.time()` gives it; 0 if never."""
        with suppress(NotFound):
            return float(await self._get(_path("erased", _hashed(conversation_id)), "such mark"))
        return 0.0

    async def keep_counts(self, task_queue: str, key: str, data: bytes) -> None:
        """What is left of an erased conversation. The first stays, since a second erase finds less."""
        path = _path(_counts(task_queue), key)
        await asyncio.to_thread(lambda: self._place.put(path, self._cipher.seal(data, path), replace=False))

    async def counts(self, task_queue: str, known: Set[str] = frozenset()) -> dict[str, bytes]:
        """By key: all that `keep_counts` was given, except the `known`."""
        folder = _counts(task_queue)
        keys = await asyncio.to_thread(self._place.names, folder)
        return {key: await self._get(f"{folder}/{key}", "such record") for key in keys if key not in known}

    async def attach(self, conversation_id: str, filename: str, data: bytes) -> Attachment:
        """Keeps a file if its bytes are an image, a PDF or text. The same bytes get the same ref."""
        name = base_name(filename)
        media_type = await asyncio.to_thread(media_type_of, name, data)
        ref = self._cipher.digest(_folder(conversation_id).encode() + data)
        await self.put(conversation_id, f"files/{ref}", data)
        return Attachment(ref=ref, name=name, media_type=media_type, size=len(data))

    async def read(self, conversation_id: str, attachment: Attachment) -> bytes:
        path = _path(_folder(conversation_id), f"files/{attachment.ref}")
        return await self._get(path, f"file {attachment.name!r} of {conversation_id!r}")

    async def put_template(self, version: str, text: str) -> None:
        await self._put(_path("templates", version), text.encode())

    async def get_template(self, version: str) -> str:
        return (await self._get(_path("templates", version), f"template {version!r}")).decode()

    async def put_rewording(self, key: str, text: str) -> None:
        await self._put(_path("rewordings", _hashed(key)), text.encode())

    async def get_rewording(self, key: str) -> str:
        return (await self._get(_path("rewordings", _hashed(key)), "such rewording")).decode()

    async def encrypt_again(self) -> int:
        """Put everything under the newest key, so that an older one can be given up. Gives how many."""
        return await asyncio.to_thread(
            lambda: sum(map(self._encrypt_again, _TOP_FOLDERS if self._cipher.ids else ()))
        )

    def _encrypt_again(self, folder: str) -> int:
        count = 0
        for path in (f"{folder}/{name}" for name in self._place.names(folder)):
            if (data := self._place.get(path)) is None or self._cipher.is_current(data):
                continue
            with suppress(KeyMissing):
                sealed = self._cipher.seal(self._cipher.open(data, path), path)
                # It may have been written or erased meanwhile.
                if self._place.get(path) == data:
                    self._place.put(path, sealed)
                    count += 1
        return count

    async def _put(self, path: str, data: bytes) -> None:
        await asyncio.to_thread(lambda: self._place.put(path, self._cipher.seal(data, path)))

    async def _get(self, path: str, item: str) -> bytes:
        if (data := await asyncio.to_thread(self._place.get, path)) is None:
            raise NotFound(
                f"The content store has no {item}. It was erased, or this process has another "
                "ONLYIF_HOME or ONLYIF_STORE_URL than the one that wrote it."
            )
        return self._cipher.open(data, path)


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()


def _folder(conversation_id: str) -> str:
    return f"conversations/{_hashed(conversation_id)}"


def _counts(task_queue: str) -> str:
    return f"counts/{_hashed(task_queue)[:16]}"


def _path(folder: str, name: str) -> str:
    if not NAME.fullmatch(name):
        raise InputError(f"{name[:80]!r} is not a name in the content store. Use letters, digits and -_./")
    return f"{folder}/{name}"
