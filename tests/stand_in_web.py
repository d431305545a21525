"""Stand-ins on loopback for the Schema Registry, from its REST reference, and for an OAuth token endpoint."""

import json
import re
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from urllib.parse import parse_qsl, unquote

import fastavro


class _Server(ThreadingHTTPServer):
    """`login` is the USER:PASSWORD that it demands, if any. While `outage` is set, it answers with that status."""

    def __init__(self, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.login, self.outage, self.asked = f"http://127.0.0.1:{self.server_port}", login, None, []
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"] or 0))
        server.asked.append(path := self.path.partition("?")[0])
        if server.login and self.headers["Authorization"] != f"Basic {b64encode(server.login.encode()).decode()}":
            status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, answer = (server.outage, {}) if server.outage else server.answer(path, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class SchemaRegistry(_Server):
    def __init__(self, login=None):
        super().__init__(login)
        self._schemas, self._subjects, self._named = [], {}, {}

    def register(self, schema, subject="value", **fields):
        """Gives a function that frames a record of that schema. `fields` may have `schemaType` and `references`."""
        header = b"\0" + self._add(subject, {"schema": json.dumps(schema), **fields}).to_bytes(4)
        if "schemaType" in fields:
            return lambda record: header + json.dumps(record).encode()
        parsed = fastavro.parse_schema(schema, self._named)

        def framed(record):
            fastavro.schemaless_writer(data := BytesIO(), parsed, record)
            return header + data.getvalue()

        return framed

    def answer(self, path, body):
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if 0 < int(found[1]) <= len(self._schemas):
                return 200, self._schemas[int(found[1]) - 1]
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)", path):
            subject, version = unquote(found[1]), int(found[2])
            number = self._subjects[subject][version - 1]
            return 200, {"subject": subject, "version": version, "id": number, **self._schemas[number - 1]}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions", path):
            return 200, {"id": self._add(unquote(found[1]), json.loads(body))}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _add(self, subject, schema):
        if schema not in self._schemas:
            self._schemas.append(schema)
        self._subjects.setdefault(subject, []).append(number := self._schemas.index(schema) + 1)
        return number


class TokenEndpoint(_Server):
    """It gives unsigned tokens by the client credentials grant, for the scope that is asked for."""

    def answer(self, _, body):
        form = dict(parse_qsl(body.decode()))
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        return 200, {"access_token": token(form.get("scope", "none")), "token_type": "Bearer", "expires_in": 3600}


def token(scope):
    claims = {"sub": "rulefeed", "scope": scope, "iat": time.time() - 5, "exp": time.time() + 3600}
    parts = (urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=").decode() for part in ({"alg": "none"}, claims))
    return ".".join([*parts, ""])
