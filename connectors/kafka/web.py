"""The one kind of HTTP call that the Schema Registry and an OAuth token endpoint need."""

from base64 import b64encode
from contextlib import suppress
from http.client import HTTPException
from ssl import SSLContext
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import orjson

_MAX_ANSWER = 2**24  # bytes


def call(
    url: str, login: tuple[str, str], tls: SSLContext, timeout: float, form: bytes | None = None
) -> tuple[int, dict[str, Any]]:
    """GET `url`, or POST `form` to it. Gives the status and the JSON object that came with it, or an empty one.

    Raises `OSError` if there is no answer. The login is not passed on to the target of a redirect.
    """
    request = Request(url, form, {"Accept": "application/json"})
    if any(login):
        request.add_unredirected_header("Authorization", f"Basic {b64encode(':'.join(login).encode()).decode()}")
    try:
        try:
            response = urlopen(request, timeout=timeout, context=tls)
        except HTTPError as refusal:
            response = refusal
        with response:
            body = response.read(_MAX_ANSWER)
    except HTTPException as error:
        raise OSError(f"its answer is not proper HTTP: {type(error).__name__}") from None
    with suppress(orjson.JSONDecodeError):
        if isinstance(answer := orjson.loads(body), dict):
            return response.status, answer
    return response.status, {}
