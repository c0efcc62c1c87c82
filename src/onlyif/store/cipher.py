"""AES-256-GCM under the keys in ONLYIF_ENCRYPTION_KEYS. The first encrypts; all of them decrypt."""

import base64
import hmac
import os
import re

from onlyif.errors import InputError, Unavailable

# Sealed bytes are this mark, the key's id, a nonce and the ciphertext. No accepted file starts with it.
MARK = b"\0onlyif\1"
ID_END = len(MARK) + 8
NONCE_END = ID_END + 12


class KeyMissing(Unavailable):
    """Data was encrypted with a key that this process does not have."""

    def __init__(self, key_id: str) -> None:
        super().__init__(
            f"This installation's data is encrypted with the key whose id is {key_id}, and "
            "ONLYIF_ENCRYPTION_KEYS does not hold it. Add that key to the list; nothing was lost."
        )


def new_key() -> str:
    return base64.urlsafe_b64encode(os.urandom(32)).decode()


class Cipher:
    """With no keys it leaves data as it is. Data written before there was a key is always readable."""

    def __init__(self, keys: str | None) -> None:
        secrets = [_secret(text, number) for number, text in enumerate(re.findall(r"[^\s,]+", keys or ""), 1)]
        if keys and not secrets:
            raise InputError("ONLYIF_ENCRYPTION_KEYS is set but holds no key. Make one with `onlyif key`.")
        self._keys = {_derive(secret, b"id").hex()[:8]: _derive(secret, b"seal") for secret in secrets}
        self._naming = _derive(secrets[0], b"name") if secrets else b""
        self.ids = list(self._keys)

    def digest(self, data: bytes) -> str:
        """A name for `data` that, with a key, does not let a reader confirm a guess at it."""
        return _derive(self._naming, data).hex()

    def seal(self, data: bytes, place: str = "") -> bytes:
        """What is sealed for one `place` does not open in another."""
        if not self.ids:
            return data
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(NONCE_END - ID_END)
        sealed = AESGCM(self._keys[self.ids[0]]).encrypt(nonce, data, place.encode())
        return MARK + self.ids[0].encode() + nonce + sealed

    def is_current(self, data: bytes) -> bool:
        """Whether sealing it again would use the same key, or none."""
        return not self.ids or data.startswith(MARK + self.ids[0].encode())

    def open(self, data: bytes, place: str = "") -> bytes:
        if not data.startswith(MARK):
            return data
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key_id = data[len(MARK) : ID_END].decode(errors="replace")
        if key_id not in self._keys:
            raise KeyMissing(key_id)
        try:
            return AESGCM(self._keys[key_id]).decrypt(
                data[ID_END:NONCE_END], data[NONCE_END:], place.encode()
            )
        except (InvalidTag, ValueError):
            raise Unavailable(
                f"{place or 'A payload'} was changed or moved since it was encrypted. Restore a backup."
            ) from None


def _secret(text: str, number: int) -> bytes:
    if not (key := re.fullmatch(r"""["']?([\w+/-]{43})=?["']?""", text, re.ASCII)):
        raise InputError(
            f"Key {number} in ONLYIF_ENCRYPTION_KEYS is not 32 bytes in base64. "
            "Check that it was copied whole, or make one with `onlyif key`."
        )
    return base64.urlsafe_b64decode(key[1] + "=")


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return hmac.digest(secret, purpose, "sha256")
