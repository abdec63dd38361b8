"""A model behind the KServe v2 (Open Inference) protocol over HTTP, as Triton and MLServer also speak it."""

import io
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np
from torch import Tensor

from claimforge.adapters.pipelines import Pipeline
from claimforge.adapters.sample import Form
from claimforge.adapters.served import OutOfQueries
from claimforge.errors import InputError, suggestion
from claimforge.loaders.foreign import Arrays, Foreign, ForeignPipeline
from claimforge.loaders.ports import Port
from claimforge.loaders.transport import Message, Refused, Transport
from claimforge.text import announce

DEFAULT_MAX_QUERIES = 100_000
REQUEST_ROWS, REQUEST_VALUES = 32, 1_000_000  # a million values are about 20 MB of JSON
UNREADABLE = (400, 415, 422, 500)  # how servers answer a body that is not JSON
DTYPES = {
    "BOOL": "bool",
    "BYTES": "object",
    **{f"FP{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)},
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}


class Endpoint(Foreign):
    """`url` is like https://HOST/v2/models/NAME. Without `headers`, CLAIMFORGE_TOKEN is sent as a bearer token.

    Making one sends nothing. docs/models.md describes the other arguments.
    """

    kind = "HTTP endpoint"

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        input: str | None = None,
        output: str | None = None,
        request_rows: int | None = None,
        timeout: float = 60,
        retries: int = 6,
        allow_http: bool = False,
    ) -> None:
        super().__init__(output)
        if not (timeout > 0 and retries >= 0 and (request_rows is None or request_rows > 0)):
            raise InputError("timeout and request_rows must be above zero, and retries at least zero")
        if headers is None:
            token = os.environ.get("CLAIMFORGE_TOKEN", "").strip()
            headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.transport = Transport(url, headers, timeout, retries, allow_http)
        match = re.fullmatch(
            r"(.*/v2/models/([^/]+)(?:/versions/([^/]+))?)(?:/infer)?/?", self.transport.path
        )
        if not match:
            raise InputError(
                f"the address must go on to name the model: {self.transport.origin}/v2/models/NAME"
            )
        self.path, self.name = match[1], unquote(match[2]) + f" version {match[3]}" * bool(match[3])
        self.input, self.request_rows = input, request_rows
        self.queries = 0
        """Inputs that the model may have seen, with those sent again or as padding."""
        self.limit = math.inf
        self._binary, self._answered = True, False

    @cached_property
    def _metadata(self) -> Any:
        try:
            return self.transport.ask(self.path)
        except Refused as refusal:
            if refusal.status in (404, 405, 501):  # some gateways pass on nothing but /infer
                return {}
            raise

    @cached_property
    def ports(self) -> list[Port]:
        try:
            ports = [
                Port(
                    each["name"], tuple(n if n > 0 else None for n in each["shape"]), DTYPES[each["datatype"]]
                )
                for each in self._metadata.get("inputs") or ()
            ]
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f"the metadata of {self.name} lists inputs that claimforge cannot read"
            ) from None
        if len(ports) == 1 and len(ports[0].shape or ()) < 2:  # [-1] is how many servers say "any"
            ports = [Port(ports[0].name, None, ports[0].dtype)]
        if self.input is None or not ports:
            return ports or [Port(self.input or "input-0", None)]
        if chosen := [port for port in ports if port.name == self.input]:
            return chosen
        raise InputError(
            f"{self.name} has no input {self.input!r}{suggestion(self.input, (p.name for p in ports))}"
        )

    def most_rows(self, feeds: Arrays) -> int:
        if self.request_rows is None:
            values = sum(math.prod(values.shape[1:]) for values in feeds.values())
            self.request_rows = max(1, min(REQUEST_ROWS, REQUEST_VALUES // values))
            with suppress(InputError, KeyError, TypeError):  # only Triton has this page
                stated = self.transport.ask(f"{self.path}/config")["max_batch_size"]
                self.request_rows = min(self.request_rows, stated) if stated > 0 else self.request_rows
        return self.request_rows

    def run(self, feeds: Arrays) -> Arrays:
        rows = len(next(iter(feeds.values())))

        def charge(tries: int) -> None:
            if self.queries + tries * rows > self.limit:
                raise OutOfQueries("max_queries was reached")
            self.queries += tries * rows

        request = self._request(feeds)
        try:
            answer = self.transport.exchange(f"{self.path}/infer", request, charge)
        except Refused as refusal:
            if request.raw and not self._answered and refusal.status in UNREADABLE:
                return self._run_as_json(feeds, refusal)
            if refusal.status != 413 or rows == 1 or self.ports[0].rows:
                raise
        else:
            self._answered = True
            return self._outputs(answer)
        self.request_rows = min(self.request_rows or rows, rows // 2)
        parts = list(self._calls(feeds, rows, None))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _run_as_json(self, feeds: Arrays, refusal: Refused) -> Arrays:
        """MLServer has no binary extension, and takes FP16 as JSON."""
        self._binary = False
        try:
            return self.run(feeds)
        except Refused as second:
            self._binary = True
            raise Refused(f"{refusal}; and with FP16 as JSON, {second}", second.status) from None

    def _request(self, feeds: Arrays) -> Message:
        """Triton and KServe take and give FP16 only as raw bytes."""
        inputs, raw = list[dict[str, Any]](), b""
        for name, values in feeds.items():
            entry: dict[str, Any] = {
                "name": name,
                "shape": values.shape,
                "datatype": DATATYPES[values.dtype.name],
            }
            if self._binary and entry["datatype"] == "FP16":
                inputs.append(entry | {"parameters": {"binary_data_size": values.nbytes}})
                raw += values.astype("<f2").tobytes()
            else:
                inputs.append(entry | {"data": values.ravel().tolist()})
        half = {name: datatype == "FP16" for name, datatype in self._declared_outputs.items()}
        # MLServer computes predict_proba only when it is asked for.
        names = [self.output] if self.output else list(half) if any(half.values()) else []
        outputs = [
            {"name": name} | ({"parameters": {"binary_data": True}} if half.get(name) else {})
            for name in names
        ]
        return Message({"inputs": inputs} | ({"outputs": outputs} if outputs else {}), raw)

    @cached_property
    def _declared_outputs(self) -> dict[str, str]:
        with suppress(AttributeError, KeyError, TypeError):
            return {each["name"]: each["datatype"] for each in self._metadata["outputs"]}
        return {}

    def _outputs(self, answer: Message) -> Arrays:
        raw = io.BytesIO(answer.raw)

        def values(output: Any) -> np.ndarray:
            dtype = np.dtype(DTYPES[output["datatype"]])
            if (size := (output.get("parameters") or {}).get("binary_data_size")) is None:
                return np.array(output["data"], dtype)
            return np.frombuffer(raw.read(size), dtype.newbyteorder("<")).astype(dtype)

        try:
            return {each["name"]: values(each).reshape(each["shape"]) for each in answer.content["outputs"]}
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            raise InputError(
                f"{self.name} did not answer in the KServe v2 form: outputs with name, shape, datatype and data"
            ) from None

    def as_pipeline(self, form: Form) -> Pipeline:
        return EndpointPipeline(self, form)


class EndpointPipeline(ForeignPipeline):
    model: Endpoint
    max_queries = DEFAULT_MAX_QUERIES

    def __init__(self, model: Endpoint, form: Form) -> None:
        super().__init__(model, form)
        self._expected = model.queries

    def __call__(self, batch: Tensor) -> Any:
        self._expected += len(batch)
        return super().__call__(batch)

    def uncounted(self) -> int:
        return max(0, self.model.queries - self._expected)

    @contextmanager
    def capped(self, max_queries: int | None, rows: int) -> Iterator[None]:
        cap, before = max_queries or DEFAULT_MAX_QUERIES, self.model.queries
        announce(
            f"{self.name} will be sent at most {cap:,} queries (max_queries): about {cap // rows:,} for each of "
            f"{rows:,} rows"
        )
        self.model.limit = before + cap
        try:
            yield
        finally:
            self.model.limit = math.inf
            if sent := self.model.queries - before:
                announce(f"{self.name} was sent {sent:,} queries")
