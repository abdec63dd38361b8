"""A model behind the KServe v2 (Open Inference) protocol over HTTP, as Triton and MLServer also speak it."""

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
from claimforge.loaders.transport import Refused, Transport
from claimforge.text import announce

DEFAULT_MAX_QUERIES = 100_000
REQUEST_ROWS, REQUEST_VALUES = 32, 1_000_000  # a million values are about 20 MB of JSON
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

        inputs = [
            {"name": name, "shape": v.shape, "datatype": DATATYPES[v.dtype.name], "data": v.ravel().tolist()}
            for name, v in feeds.items()
        ]
        # MLServer computes predict_proba only when it is asked for.
        request = {"inputs": inputs} | ({"outputs": [{"name": self.output}]} if self.output else {})
        try:
            return self._outputs(self.transport.ask(f"{self.path}/infer", request, charge))
        except Refused as refusal:
            if refusal.status != 413 or rows == 1 or self.ports[0].rows:
                raise
        self.request_rows = min(self.request_rows or rows, rows // 2)
        parts = list(self._calls(feeds, rows, None))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _outputs(self, answer: Any) -> Arrays:
        try:
            return {
                each["name"]: np.array(each["data"], DTYPES[each["datatype"]]).reshape(each["shape"])
                for each in answer["outputs"]
            }
        except (KeyError, TypeError, ValueError, OverflowError):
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
