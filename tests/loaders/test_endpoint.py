"""An endpoint, against a server of the tests' own on the loopback interface."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import linear_subject as subject
import numpy as np
import pytest
from click.testing import CliRunner
from linear_subject import EPS, X, Y

import claimforge as cf
from claimforge.adapters.served import OutOfQueries
from claimforge.cli.main import main
from claimforge.loaders import transport

SECRET = "s3cret-t0ken"
THREAT = cf.Threat("linf", EPS, (0, 1))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        page = self.server.pages.get(self.path.partition("?")[0].removeprefix("/v2/models/net"))
        self.reply(200 if page else 404, page or {"error": "not found"})

    def do_POST(self):
        server = self.server
        server.seen.append((self.path, dict(self.headers)))
        server.request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (given,) = server.request["inputs"]
        rows = given["shape"][0]
        fault = server.faults.pop(0) if server.faults else (413, {}) if rows > server.most else None
        if fault == "hang":
            server.rows.append(rows)
            server.over.wait(10)
        elif fault:
            self.reply(*fault)
        else:
            server.rows.append(rows)
            scores = subject.scores(np.array(given["data"], np.float32).reshape(given["shape"]))
            output = {
                "name": "logits",
                "datatype": "FP32",
                "shape": [rows, 3],
                "data": scores.ravel().tolist(),
            }
            self.reply(200, {"outputs": [output]})

    def reply(self, status, content, headers=None):
        body = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def metadata(batch=-1):
    return {"inputs": [{"name": "image", "datatype": "FP32", "shape": [batch, 3, 6, 6]}]}


@pytest.fixture
def start(monkeypatch):
    monkeypatch.delenv("CLAIMFORGE_TOKEN", raising=False)
    servers = []

    def start():
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        vars(server).update(
            seen=[], rows=[], faults=[], most=1000, pages={"": metadata()}, over=threading.Event()
        )
        server.url = f"http://127.0.0.1:{server.server_port}/v2/models/net"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.over.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(transport.time, "sleep", (waited := []).append)
    return waited


def test_an_audit_from_the_command_line_keeps_to_the_cap_and_keeps_credentials_out(server, tmp_path):
    np.savez(tmp_path / "data.npz", x=X[:8], y=Y[:8])
    address, out = f"{server.url}/infer?key={SECRET}", tmp_path / "run"
    flags = f"--norm linf --eps {EPS} --bounds 0,1 --effort quick --max-queries 20000 --output logits".split()
    runner = CliRunner(env={"CLAIMFORGE_TOKEN": SECRET})
    done = runner.invoke(
        main, ["audit", "--model", address, "--data", f"{tmp_path}/data.npz", "--out", out, *flags]
    )
    assert done.exit_code == 0, done.output
    assert done.output.index("at most 20,000 queries") < done.output.index("Preflight")
    assert f"was sent {sum(server.rows):,} queries" in done.output
    assert sum(server.rows) <= 20_000
    assert all(headers["Authorization"] == f"Bearer {SECRET}" for _, headers in server.seen)
    rows, points = cf.load(out).counterexamples()
    assert len(rows) == 8 - subject.survivors(rows=8)
    assert (subject.scores(points).argmax(1) != Y[rows]).all()
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert SECRET.encode() not in written + done.output.encode()
    assert b"127.0.0.1" not in written
    assert runner.invoke(main, ["verify", str(out), "--model", address]).exit_code == 0
    assert server.request["outputs"] == [{"name": "logits"}]


def test_padding_and_the_audited_attack_count_against_the_cap(server):
    server.pages[""] = metadata(batch=5)

    def greedy(x, y, eps, model):
        while True:
            model(x)

    run = cf.audit(server.url, X, Y, threat=THREAT, attack=greedy, max_queries=6000, effort="quick")
    assert set(server.rows) == {5}
    assert sum(server.rows) <= 6000
    assert run.verdict != "stands"


def test_an_outage_stops_the_audit_and_it_can_be_run_again(server, pauses, tmp_path):
    server.faults = [None] * 120 + [(503, {})] * 7
    options = {"threat": THREAT, "effort": "quick", "max_queries": 12_000, "out": tmp_path / "run"}
    with pytest.raises(cf.InputError, match="answered 503"):
        cf.audit(server.url, X[:4], Y[:4], **options)
    run = cf.audit(server.url, X[:4], Y[:4], **options)
    assert (run.verdict, run.result.survivors) == ("stands", subject.survivors(rows=4))


def test_the_default_cap_is_finite_and_shown_before_any_query(server, capsys):
    server.faults = [(400, {"error": "no"})]
    with pytest.raises(cf.InputError, match="answered 400"):
        cf.audit(server.url, X, Y, threat=THREAT)
    assert "at most 100,000 queries" in capsys.readouterr().err


def test_429_is_retried_after_the_pause_that_it_asks_for(server, pauses):
    server.faults = [(429, {}, {"Retry-After": 7}), (503, {}), (429, {})]
    endpoint = cf.Endpoint(server.url)
    np.testing.assert_allclose(endpoint(X), subject.scores(X), atol=1e-4)
    assert pauses == [7, 1, 2]
    assert endpoint.queries == 2 * len(X)  # the 503 may have reached the model


def test_retries_end_and_an_endless_pause_is_refused(server, pauses):
    server.faults = [(500, {"error": "down"})] * 3 + [(429, {}, {"Retry-After": 3600})]
    with pytest.raises(cf.InputError, match=r"answered 500.*down.*after 3 tries"):
        cf.Endpoint(server.url, retries=2)(X)
    with pytest.raises(cf.InputError, match="pause of 3,600 seconds"):
        cf.Endpoint(server.url)(X)


def test_a_time_out_is_retried_only_within_the_cap(server, pauses):
    server.faults = ["hang"]
    endpoint = cf.Endpoint(server.url, timeout=0.5)
    assert (endpoint(X).argmax(1) == Y).all()
    server.faults, endpoint.limit = ["hang"], endpoint.queries + len(X)
    with pytest.raises(OutOfQueries):
        endpoint(X)
    assert sum(server.rows) == endpoint.limit


def test_requests_are_as_large_as_the_server_allows(server):
    server.pages["/config"] = {"max_batch_size": 8}
    assert (cf.Endpoint(server.url)(X).argmax(1) == Y).all()
    assert server.rows == [8, 8, 8]
    server.pages, server.rows, server.most = {}, [], 6  # no metadata, and 413 above six rows
    assert (cf.Endpoint(server.url)(X).argmax(1) == Y).all()
    assert server.rows == [6, 6, 6, 6]


def test_a_request_names_the_declared_input_and_the_chosen_output(server):
    cf.Endpoint(server.url, output="logits")(X[:2].transpose(0, 2, 3, 1))
    sent = {"name": "image", "shape": [2, 3, 6, 6], "datatype": "FP32", "data": X[:2].ravel().tolist()}
    assert server.request == {"inputs": [sent], "outputs": [{"name": "logits"}]}


def test_a_redirect_is_not_followed(start):
    server, elsewhere = start(), start()
    server.faults = [(307, {}, {"Location": f"{elsewhere.url}/infer?key={SECRET}"})]
    with pytest.raises(cf.InputError, match="redirects") as caught:
        cf.Endpoint(server.url, headers={"X-Key": SECRET})(X)
    assert not elsewhere.seen
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("status", [200, 400, 401])
@pytest.mark.parametrize("place", ["header", "login", "query"])
def test_no_message_repeats_a_credential(server, status, place):
    server.faults = [(status, {"error": f"{SECRET} is not valid"})]
    address = {"login": server.url.replace("//", f"//me:{SECRET}@"), "query": f"{server.url}?key={SECRET}"}
    headers = {"Authorization": f"Bearer {SECRET}"} if place == "header" else {}
    endpoint = cf.Endpoint(address.get(place, server.url), headers=headers)
    with pytest.raises(cf.InputError) as caught:
        endpoint(X)
    assert SECRET not in f"{caught.value} {endpoint!r}"


def test_credentials_need_tls_beyond_this_machine(server, monkeypatch):
    monkeypatch.setattr(transport, "_on_this_machine", lambda host: False)
    with pytest.raises(cf.InputError, match="unencrypted"):
        cf.Endpoint(server.url, headers={"X-Key": SECRET})
    assert not server.seen
    assert len(cf.Endpoint(server.url, headers={"X-Key": SECRET}, allow_http=True)(X)) == len(X)


def test_a_control_does_not_get_the_token(server, monkeypatch):
    monkeypatch.setenv("CLAIMFORGE_TOKEN", SECRET)
    cf.audit(subject.network(), X, Y, threat=THREAT, control=server.url, effort="quick")
    assert server.rows
    assert SECRET not in str(server.seen)


def test_an_audit_toml_gives_its_headers_to_verify(server, tmp_path, monkeypatch):
    (path := tmp_path / "audit.toml").write_text(
        f'model = "{server.url}"\nheaders_env = {{ X-Key = "MY_KEY" }}'
    )
    monkeypatch.delenv("MY_KEY", raising=False)
    with pytest.raises(cf.InputError, match="variable named for X-Key is not set"):
        cf.load_model(path)
    monkeypatch.setenv("MY_KEY", SECRET)
    cf.load_model(path)(X)
    assert server.seen[-1][1]["X-Key"] == SECRET


def test_an_address_without_a_model_is_refused(server):
    with pytest.raises(cf.InputError, match="/v2/models/NAME"):
        cf.load_model(server.url.removesuffix("/models/net"))


class HalfHandler(Handler):
    """With `server.binary`, FP16 only as raw bytes, as Triton has it. Otherwise only JSON, as MLServer has it."""

    def do_POST(self):
        body, length = (
            self.rfile.read(int(self.headers["Content-Length"])),
            self.headers[transport.JSON_LENGTH],
        )
        self.server.seen.append(bool(length))
        if bool(length) != self.server.binary:
            return self.reply(400 if self.server.binary else 422, {"error": "cannot read FP16 in this form"})
        request = json.loads(body[: int(length or len(body))])
        (given,), (wanted,) = request["inputs"], request["outputs"]
        values = given.get("data") or np.frombuffer(body[-given["parameters"]["binary_data_size"] :], "<f2")
        scores = subject.scores(np.array(values, np.float32).reshape(given["shape"])).astype("<f2")
        output = {"name": "logits", "datatype": "FP16", "shape": scores.shape}
        if not (length and wanted["parameters"]["binary_data"]):
            return self.reply(200, {"outputs": [output | {"data": scores.ravel().tolist()}]})
        head = json.dumps(
            {"outputs": [output | {"parameters": {"binary_data_size": scores.nbytes}}]}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(head) + scores.nbytes))
        self.send_header(transport.JSON_LENGTH, str(len(head)))
        self.end_headers()
        return self.wfile.write(head + scores.tobytes())


@pytest.mark.parametrize("binary", [True, False])
def test_fp16_goes_as_raw_bytes_or_else_as_json(server, binary):
    server.RequestHandlerClass, server.binary = HalfHandler, binary
    server.pages[""] = {
        "inputs": [{"name": "image", "datatype": "FP16", "shape": [-1, 3, 6, 6]}],
        "outputs": [{"name": "logits", "datatype": "FP16", "shape": [-1, 3]}],
    }
    model, expected = cf.load_model(server.url), subject.scores(X[:4].astype("f2").astype("f4")).astype("f2")
    for _ in range(2):
        np.testing.assert_array_equal(model(X[:4]), expected)
    assert [sent for sent in server.seen if isinstance(sent, bool)] == (
        [True] * 2 if binary else [True, False, False]
    )
