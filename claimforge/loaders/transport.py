"""JSON over HTTP, with time-outs and retries. Credentials go to one address and into no message."""

import ipaddress
import json
import re
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, NewConnectionError, SSLError

from claimforge.errors import InputError
from claimforge.text import announce

FIRST_WAIT, LONGEST_WAIT = 0.5, 600.0  # seconds
JSON_LENGTH = "Inference-Header-Content-Length"
MAX_ANSWER_BYTES = 256_000_000
TRY_AGAIN = (408, 429, 500, 502, 503, 504)
TURNED_AWAY = (401, 403, 404, 413, 429)  # before the model saw anything


class Message(NamedTuple):
    content: Any
    raw: bytes = b""
    """Tensors that follow the JSON, in the protocol's binary extension."""


class Refused(InputError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Transport:
    def __init__(
        self, url: str, headers: Mapping[str, str], timeout: float, retries: int, allow_http: bool
    ) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or "@" in parts.path:
            raise InputError("an endpoint's address must be like https://HOST/v2/models/NAME")
        self.origin, self.path = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", parts.path
        self.timeout, self.retries = timeout, retries
        self._query, self._headers = parts.query, dict(headers)
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        for name, value in self._headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
                raise InputError(
                    "a header or token for the endpoint holds a line break or other odd character"
                )
        words = [word for value in self._headers.values() for word in (value, *value.split()[1:])]
        words += [
            parts.query,
            *dict(parse_qsl(parts.query)).values(),
            unquote(parts.password or parts.username or ""),
        ]
        self._secrets = sorted(filter(None, words), key=len, reverse=True)
        if self._secrets and parts.scheme == "http" and not (allow_http or _on_this_machine(parts.hostname)):
            raise InputError(
                f"credentials would reach {self.origin} unencrypted: use https, or set allow_http"
            )

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        return urllib3.PoolManager(retries=False, timeout=self.timeout)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pool"}

    def ask(self, path: str) -> Any:
        return self.exchange(path, None, lambda _: None).content

    def exchange(self, path: str, message: Message | None, charge: Callable[[int], None]) -> Message:
        """POSTs `message`, or else GETs. `charge` gets 1 before each try, and -1 if the model cannot have seen it."""
        body, headers = None, {"Content-Type": "application/json"}
        if message:
            body = json.dumps(message.content, separators=(",", ":")).encode()
            if message.raw:
                headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(body))}
                body += message.raw
        for attempt in range(self.retries + 1):
            wait, status = min(FIRST_WAIT * 2**attempt, 30), 0
            charge(1)
            try:
                status, asked_wait, answer, json_length = self._send(path, body, headers)
            except HTTPError as error:
                problem = f"gave no answer ({type(error).__name__}: {self._scrubbed(str(error))})"
                charge(-isinstance(error, NewConnectionError))
                # Nothing listening at the very first request is a wrong address, not a passing fault.
                if isinstance(error, SSLError) or (body is None and isinstance(error, NewConnectionError)):
                    break
            else:
                if status == 200:
                    return self._parsed(answer, json_length, path)
                charge(-(status in TURNED_AWAY))
                problem, wait = self._explained(status, answer), max(wait, asked_wait)
                if wait > LONGEST_WAIT:
                    problem += f", and asks for a pause of {wait:,.0f} seconds"
                if status not in TRY_AGAIN or wait > LONGEST_WAIT:
                    break
            if attempt < self.retries:
                if wait >= 5:
                    announce(f"the endpoint {problem}; trying again in {wait:,.0f} seconds")
                time.sleep(wait)
        raise Refused(
            f"{self.origin}{path} {problem}" + f" after {attempt + 1} tries" * (attempt > 0), status
        )

    def _send(
        self, path: str, body: bytes | None, headers: dict[str, str]
    ) -> tuple[int, float, bytes, str | None]:
        response = self._pool.request(
            "GET" if body is None else "POST",
            self.origin + path + f"?{self._query}" * bool(self._query),
            body=body,
            headers=headers | self._headers,
            redirect=False,
            preload_content=False,
        )
        answer, wait = response.read(MAX_ANSWER_BYTES), 0.0
        if len(answer) == MAX_ANSWER_BYTES:
            response.close()
            raise InputError(
                f"{self.origin}{path} sent more than {MAX_ANSWER_BYTES // 10**6} MB in one answer"
            )
        response.release_conn()
        with suppress(InvalidHeader):
            wait = urllib3.Retry().get_retry_after(response) or 0.0
        return response.status, wait, answer, response.headers.get(JSON_LENGTH)

    def _parsed(self, answer: bytes, json_length: str | None, path: str) -> Message:
        try:
            end = int(json_length or len(answer))
            return Message(json.loads(answer[:end]), answer[end:])
        except (ValueError, RecursionError):
            raise InputError(
                f"{self.origin}{path} did not answer in JSON; is it a KServe v2 server?"
            ) from None

    def _explained(self, status: int, answer: bytes) -> str:
        if 300 <= status < 400:
            return f"redirects ({status}), which is never followed: give the final address"
        if status in (401, 403):  # the body of such an answer often quotes the credential
            return f"refused access ({status}): check CLAIMFORGE_TOKEN or headers_env"
        return f"answered {status} ({self._scrubbed(answer[:100_000].decode(errors='replace'))})"

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            for spelling in (secret, escaped := json.dumps(secret)[1:-1], escaped.replace("/", "\\/")):
                text = text.replace(spelling, "***")
        return "".join(c for c in " ".join(text.split())[:200] if c.isprintable())


def _on_this_machine(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
