"""Batches as signed HTTP requests, as the Standard Webhooks specification describes them."""

import hmac
import logging
import os
import random
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from hashlib import sha256
from http import HTTPStatus
from http.client import HTTPException
from itertools import count
from typing import NamedTuple
from urllib import request
from urllib.parse import urlsplit

from rulefeed.delivery.cursor import Cursor
from rulefeed.engine.errors import DeliveryError, SettingsError
from rulefeed.engine.options import Options, option
from rulefeed.engine.results import Checkpoint
from rulefeed.results.exports import json_lines
from rulefeed.results.frames import checkpoint_frame
from rulefeed.results.tables import DeltaTable

SECRET = "RULEFEED_WEBHOOK_SECRET"
FIRST_WAIT, LONGEST_WAIT, LONGEST_ASKED_WAIT = 1.0, 300.0, 3600.0  # seconds between tries
TRIES_IF_ENDING = 6  # They span about half a minute, if each fails at once.

_LEAST_KEY = 24  # bytes
_MAKE_A_SECRET = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'
_log = logging.getLogger("rulefeed")


@dataclass(frozen=True)
class Delivery(Options):
    discreet = True  # A webhook's address often holds a token.

    webhook: str = option("", f"POST each batch to this URL, signed with the secret in {SECRET}.")
    cursor: str = option("", "Keep the place in the log in this file, and go on from it.")
    webhook_timeout: float = option(30.0, "Seconds to wait for the receiver before trying again.", span=(0.01, 3600.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.webhook and not self.cursor:
            raise SettingsError("`webhook` needs `cursor`: a file in which to keep its place, so that nothing is lost.")


class _Failure(NamedTuple):
    cause: str
    asked_wait: float = 0  # seconds


class Webhook:
    """Unless it is `patient`, it gives up on a receiver after a few tries."""

    def __init__(self, delivery: Delivery, *, patient: bool) -> None:
        self._url, self._host = delivery.webhook, _host(delivery.webhook)
        self._timeout, self._patient, self._keys = delivery.webhook_timeout, patient, _keys()
        self._opener = request.OpenerDirector()  # With these handlers alone it follows no redirect.
        for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
            self._opener.add_handler(handler)

    def send_unsent(self, cursor: Cursor) -> None:
        """Return once the receiver has accepted the body that the cursor holds, if it holds one."""
        if cursor.place and cursor.place.unsent:
            self._send(cursor.place.unsent.encode())
            cursor.move(cursor.place._replace(unsent=None))

    def _send(self, body: bytes) -> None:
        wait = FIRST_WAIT
        for tries in count(1):
            if not (failure := self._post(body)):
                return
            if tries >= TRIES_IF_ENDING and not self._patient:
                raise DeliveryError(f"{self._host} {failure.cause}. Nothing is lost: run this again to go on.")
            pause = max(wait * random.uniform(0.8, 1.2), min(failure.asked_wait, LONGEST_ASKED_WAIT))
            _log.warning("%s %s. Trying again in %.0f s.", self._host, failure.cause, pause)
            time.sleep(pause)
            wait = min(2 * wait, LONGEST_WAIT)

    def _post(self, body: bytes) -> _Failure | None:
        # A body ends with its state, batch and seq, so only a repeat has the same id.
        message, now = f"msg_{sha256(body).hexdigest()[:32]}", str(int(time.time()))
        signed = f"{message}.{now}.".encode() + body
        signatures = (b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys)
        headers = {
            "content-type": "application/json",
            "user-agent": "rulefeed",
            "webhook-id": message,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
        }
        try:
            with self._opener.open(request.Request(self._url, body, headers), timeout=self._timeout) as response:
                status, retry_after = response.status, response.headers.get("Retry-After", "")
        except OSError as error:
            return _Failure(f"did not answer ({getattr(error, 'reason', error)})")
        except HTTPException:
            return _Failure("did not answer in HTTP")
        if status == HTTPStatus.GONE:
            raise DeliveryError(f"{self._host} answered 410 Gone: it wants no more. The cursor has kept its place.")
        if status // 100 == 3:
            return _Failure(f"answered {status}, and a redirect is not followed: give `webhook` the new address")
        return None if status // 100 == 2 else _Failure(f"answered {status}", _seconds(retry_after))


def body_of(deltas: DeltaTable, checkpoint: Checkpoint) -> bytes:
    records = json_lines(deltas.to_polars()).splitlines() if len(deltas) else []
    return b'{"deltas":[%b],"checkpoint":%b}' % (b",".join(records), json_lines(checkpoint_frame(checkpoint)).strip())


def _host(url: str) -> str:
    """All of an address that messages may show."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.netloc.encode("idna").decode()
    raise SettingsError("`webhook` is an http:// or https:// address in ASCII, with no user name or password.")


def _keys() -> list[bytes]:
    """Several secrets, between spaces, each sign a request. That lets a receiver change to a new one."""
    if not (secrets := os.environ.get(SECRET, "").split()):
        raise SettingsError(f"`webhook` needs a secret in {SECRET}, which the receiver knows too. {_MAKE_A_SECRET}")
    try:
        texts = (secret.removeprefix("whsec_").rstrip("=") for secret in secrets)
        keys = [b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts]
    except ValueError:
        keys = [b""]
    if not all(keys):
        raise SettingsError(f"{SECRET} is whsec_ and then a key in base64. {_MAKE_A_SECRET}")
    if min(map(len, keys)) < _LEAST_KEY:
        _log.warning(
            "The key in %s has fewer than %d bytes, so it may be guessed. %s", SECRET, _LEAST_KEY, _MAKE_A_SECRET
        )
    return keys


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
