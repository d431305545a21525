"""Tokens for OAUTHBEARER logins: from a file that something else renews, or by OAuth's client credentials grant."""

import re
import time
from http import HTTPStatus
from pathlib import Path
from threading import Lock
from urllib.parse import quote_plus, urlencode

from kafka.net.sasl.oauth import AbstractTokenProvider

from rulefeed.connectors.kafka import web
from rulefeed.connectors.kafka.options import Connection
from rulefeed.connectors.reading import split
from rulefeed.engine.errors import BrokerError, SettingsError

_RENEW_AFTER = 0.8  # of a token's life
_BEARER = re.compile(r"[\w.~+/-]+=*", re.ASCII)  # RFC 6750


class Tokens(AbstractTokenProvider):
    """Each client asks it for a token, from its own thread, whenever it connects or must log in again."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, Lock()
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if self._connection.oauth_token_file:
            return self._read(Path(self._connection.oauth_token_file))
        with self._lock:
            if not self._token or time.monotonic() >= self._renew_at:
                self._token, seconds = self._request()
                self._renew_at = time.monotonic() + _RENEW_AFTER * seconds
            return self._token

    def extensions(self) -> dict[str, str]:
        return dict(split(self._connection.oauth_extension))

    def _read(self, path: Path) -> str:
        try:
            token = path.read_text("utf-8", "replace").strip()
        except OSError as error:
            raise SettingsError(f"Cannot read the token: {error.strerror}. Check --oauth-token-file.") from None
        if not _BEARER.fullmatch(token):  # It may be empty for a moment while it is renewed.
            raise BrokerError("The file that --oauth-token-file names must hold a token and nothing else.")
        return token

    def _request(self) -> tuple[str, float]:
        """A new token, and the seconds that it lasts. RFC 6749 has the client's id and secret form-encoded."""
        connection = self._connection
        scope = {"scope": connection.oauth_scope} if connection.oauth_scope else {}
        form = urlencode({"grant_type": "client_credentials", **scope}).encode()
        login = quote_plus(connection.sasl_username), quote_plus(connection.sasl_password)
        try:
            status, answer = web.call(
                connection.oauth_token_url, login, connection.web_tls(), connection.broker_timeout, form
            )
        except OSError as error:
            raise BrokerError(f"The token endpoint cannot be reached ({error}). Check --oauth-token-url.") from None
        if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise SettingsError(
                f"The token endpoint refused this client (HTTP {status}). "
                "Check --sasl-username, sasl_password and --oauth-scope."
            )
        token, seconds = answer.get("access_token"), str(answer.get("expires_in"))
        if not (isinstance(token, str) and _BEARER.fullmatch(token)):
            raise BrokerError(f"The token endpoint gave no token (HTTP {status}). Check --oauth-token-url.")
        return token, float(seconds) if seconds.isdecimal() else 0
