"""ONLYIF_TOKEN, and the narrower passes that are made from it."""

import base64
import hmac
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from onlyif import limits
from onlyif.errors import InputError
from onlyif.flow.calls import jsonable, size_of
from onlyif.flow.state import Attachment
from onlyif.settings import Settings
from onlyif.store.places import make_folder, on_disk, write_file

TOKEN_CHARS = 16
CUSTOMER_SECONDS = 3600
LONGEST_SECONDS = 30 * 86_400
# A token travels in a header, and proxies commonly refuse those above 8 kB.
TRUSTED_BYTES = 2_000
NEVER = 1e12


class Pass(BaseModel):
    # Seconds since 1970.
    expires: float
    # It holds only while each of these does. See grants.py.
    grants: list[str] = []


class Operator(Pass):
    kind: Literal["operator"] = "operator"
    name: str
    expires: float = NEVER
    is_session: bool = False


class Customer(Pass):
    kind: Literal["customer"] = "customer"
    flow: str
    id: str
    trusted: dict[str, Any]
    # Erasing a conversation ends the tokens made before.
    made: float = 0


class FilePass(Pass):
    """Browsers send no Authorization header for an image, a frame or a download."""

    kind: Literal["file"] = "file"
    id: str
    file: Attachment
    is_artifact: bool


class CodecPass(Pass):
    """Nor does Temporal's UI, unless it has single sign-on."""

    kind: Literal["codec"] = "codec"


P = TypeVar("P", bound=Pass)


class Tokens:
    """Passes are encrypted as well as signed, so that their holders cannot read what they carry."""

    def __init__(self, operator: str) -> None:
        self.operator = operator
        key = hmac.digest(operator.encode(), b"onlyif passes", "sha256")
        self._fernet = Fernet(base64.urlsafe_b64encode(key))

    def is_admin(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self.operator.encode())

    def alias(self, text: str) -> str:
        """The same for the same text, and tells its reader nothing of it."""
        return hmac.digest(self.operator.encode(), f"alias {text}".encode(), "sha256").hex()[:32]

    def seal(self, claims: Pass) -> str:
        sealed = self._fernet.encrypt(claims.model_dump_json().encode()).decode()
        if not isinstance(claims, Customer):
            return sealed
        # By this ending, the widget knows a new token for the same chat even while the server is down.
        return f"{sealed}.{self.alias(claims.model_dump_json(include={'id', 'trusted'}))}"

    def open(self, token: str, kind: type[P]) -> P | None:
        with suppress(InvalidToken, ValidationError):
            claims = kind.model_validate_json(self._fernet.decrypt(token.partition(".")[0].encode()))
            return claims if time.time() < claims.expires else None
        return None


def operator_token(settings: Settings, *, make: bool = False) -> str:
    token, source = settings.token, "ONLYIF_TOKEN"
    if token is None:
        file = settings.home / "token"
        source = f"The token in {file}"
        with on_disk(source):
            if make:
                make_folder(settings.home)
                with FileLock(settings.home / "token.lock"):
                    if not file.exists():
                        write_file(file, f"{secrets.token_urlsafe(32)}\n".encode())
            if not file.exists():
                raise InputError(
                    f"There is no token in {file}. Set ONLYIF_TOKEN to the one that `serve` uses."
                )
            token = file.read_text("utf-8-sig", errors="replace").strip()
    # Anyone who holds a pass can try guesses at the token without asking the server.
    if not re.fullmatch(rf"[!-~]{{{TOKEN_CHARS},}}", token):
        raise InputError(
            f"{source} must be at least {TOKEN_CHARS} ASCII characters, without spaces. "
            "Make one with `openssl rand -hex 32`."
        )
    return token


def customer_of(flow: str, id: str, trusted: Mapping[str, Any] | None, seconds: float) -> Customer:
    if not 0 < seconds <= LONGEST_SECONDS:
        raise InputError(
            f"A token cannot last {seconds} seconds. Give more than 0, up to {LONGEST_SECONDS:,}."
        )
    try:
        values = jsonable(dict(trusted or {}))
        size = size_of(values)
    except ValueError as error:
        raise InputError(f"The trusted values cannot be sent as JSON: {error}.") from None
    limits.within("The trusted values", size, TRUSTED_BYTES, "bytes", "Carry an id, and look the rest up.")
    return Customer(
        flow=limits.clean_id("The flow's name", flow).lower(),
        id=limits.clean_id("The conversation's id", id),
        trusted=values,
        made=time.time(),
        expires=time.time() + seconds,
    )


def customer_token(
    flow: str,
    id: str,
    *,
    trusted: Mapping[str, Any] | None = None,
    seconds: float = CUSTOMER_SECONDS,
    settings: Settings | None = None,
) -> str:
    """A token with which a customer's browser can take part in one conversation, and do nothing else.

    It needs no server, only the ONLYIF_TOKEN or ONLYIF_HOME that `serve` has.
    """
    return Tokens(operator_token(settings or Settings.load())).seal(customer_of(flow, id, trusted, seconds))
