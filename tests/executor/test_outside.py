"""HTTP resources validated by ETag, services, and calls that are never run early."""

import asyncio
import http.server
import threading

import pytest

from inorder import Call, Caveat, Effect, Executor, Http, MemoryStore, Outside, Service, Shell, Tool
from tests.executor.support import PATIENCE, asynchronous, turns, until


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append((self.command, self.path))
        body = site.body.encode()
        self.send_response(302 if self.path == "/docs/moved" else 200)
        self.send_header("Location", "/private")
        self.send_header("Content-Length", str(len(body)))
        if site.etag:
            self.send_header("ETag", site.etag.format(site.body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET() if self.server.answers_head else self.send_error(405)

    def log_message(self, *args):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.body, server.etag, server.requests, server.answers_head = "one", '"{}"', [], True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def fetch(ctx, url):
    return ctx.fetch(url)


def drafted(site, log, path, **options):
    http = [Http(f"{site.url}/docs", **options)]
    sh = Shell(None, tools=[Tool(fetch, Effect.EXTERNAL)], http=http, log=log)
    call = Call("fetch", {"url": site.url + path})
    sh.speculate(call)
    sh.settle()
    return sh, call


@pytest.mark.parametrize("answers_head", [True, False])
@pytest.mark.parametrize(("unique", "caveats"), [(False, {Caveat.BY_VALUE}), (True, set())])
def test_an_early_read_is_reused_if_its_etag_holds(site, log, answers_head, unique, caveats):
    site.answers_head = answers_head
    sh, call = drafted(site, log, "/docs/a", unique_etags=unique)
    with sh:
        result = sh.call(call)
    assert (result.value, result.reused, result.caveats) == (b"one", True, caveats)
    assert site.requests == [("GET", "/docs/a"), ("HEAD" if answers_head else "GET", "/docs/a")]


@pytest.mark.parametrize("etag", ['"{}"', 'W/"same"', ""])
def test_a_changed_body_is_read_again_whatever_its_etag(site, log, etag):
    site.etag = etag
    sh, call = drafted(site, log, "/docs/a")
    with sh:
        site.body = "two"
        result = sh.call(call)
    assert (result.value, result.reused) == (b"two", False)
    assert call.args["url"] in result.reason


@pytest.mark.parametrize("path", ["/private", "/docs2", "/docs/../private", "/docs/%2e%2e/private"])
def test_an_undeclared_url_is_never_read_early(site, log, path):
    sh, call = drafted(site, log, path)
    with sh:
        assert site.requests == []
        result = sh.call(call)
    assert (result.value, result.reused) == (b"one", False)
    assert "may not be read early" in result.reason


def test_a_redirect_does_not_lead_out_of_the_prefix(site, log):
    sh, _ = drafted(site, log, "/docs/moved")
    sh.close()
    assert site.requests == [("GET", "/docs/moved")]


def test_a_probe_that_hangs_costs_only_a_bounded_wait(log):
    release = threading.Event()
    row = Outside(read=lambda: ("v", "1"), probe=release.wait, early=True)
    call = Call("fetch", {"url": "row"})
    tools = [Tool(fetch, Effect.EXTERNAL)]
    with Shell(None, tools=tools, outside={"row": row}, patience=0.05, log=log) as sh:
        sh.speculate(call)
        sh.settle()
        result = sh.call(call)
    release.set()
    assert (result.value, result.reused) == ("v", False)


class Server:
    def __init__(self, folder):
        self.file = folder / "app.txt"
        self.file.write_text("old")
        self.loaded, self.queries, self.gate = "old", [], asyncio.Event()

    async def restart(self):
        await self.gate.wait()
        self.loaded = self.file.read_text()

    async def query(self):
        self.queries.append(self.loaded)
        return self.loaded

    def executor(self, log):
        service = Service("app", files=str(self.file), restart="restart", calls="query*")
        tools = [self.restart, Tool(self.query, Effect.PURE)]
        return Executor(tools=tools, services=[service], log=log)


@asynchronous
async def test_a_call_to_a_service_waits_for_its_pending_restart(tmp_path, log):
    server = Server(tmp_path)
    async with server.executor(log) as ex:
        server.file.write_text("new")
        _, query = ex.issue(Call("restart")), ex.issue(Call("query"))
        await ex.settle()
        await turns()
        assert server.queries == []
        server.gate.set()
        assert (await query).value == "new"
    assert server.queries == ["new"]


@pytest.mark.parametrize("change", ["nothing", "restart", "file"])
@asynchronous
async def test_an_early_call_to_a_service_depends_on_what_it_loaded(tmp_path, log, change):
    server = Server(tmp_path)
    server.gate.set()
    async with server.executor(log) as ex:
        ex.speculate(Call("query"))
        await ex.settle()
        if change == "restart":
            await ex.issue(Call("restart"))
        if change == "file":
            server.file.write_text("newer")
        result = await ex.issue(Call("query"))
    assert result.reused is (change == "nothing")
    assert result.reused or "`app` was loaded again" in result.reason


def test_a_tool_that_matches_a_pattern_is_never_run_early(log):
    runs = []
    tools = [Tool(lambda: runs.append(1), Effect.PURE, name="billed_lookup")]
    with Shell(None, tools=tools, never_early="billed_*", log=log) as sh:
        sh.speculate(Call("billed_lookup"))
        sh.settle()
        assert runs == []
        assert not any(r.reused for r in sh.call_batch([Call("billed_lookup")] * 2))


@pytest.mark.parametrize("pattern", ["**/*.py", "src/**", "s*/**/deep/**/app.py"])
def test_a_services_files_are_found_among_links_that_loop(workspace, log, pattern):
    (workspace / "src/deep").mkdir(parents=True)
    (workspace / "src/deep/app.py").write_text("old")
    for name in "ab":
        (workspace / "src" / name).symlink_to(".")
    tools = [Tool(lambda: 1, Effect.PURE, name="ask")]
    services = [Service("app", files=pattern, calls="ask")]
    with Shell(workspace, tools=tools, services=services, log=log) as sh:
        for edited, reused in (("notes", True), ("src/deep/app.py", False)):
            sh.speculate(Call("ask"))
            sh.settle()
            (workspace / edited).write_text("newer")
            assert sh.call(Call("ask")).reused is reused


@asynchronous
async def test_a_probe_made_for_a_cancelled_call_does_not_validate_a_later_one():
    service, probes = MemoryStore({"price": 1}), []

    def probe():
        version, reply = service.version("price"), threading.Event()
        probes.append((reply, threading.current_thread()))
        reply.wait(PATIENCE)
        return version

    tool = Tool(lambda ctx: ctx.fetch("price"), Effect.EXTERNAL, name="price")
    outside = {"price": Outside(read=lambda: service.read("price"), probe=probe, early=True)}
    async with Executor(tools=[tool], outside=outside, patience=PATIENCE) as ex:
        ex.speculate(Call("price"))
        await ex.settle()
        cancelled = ex.issue(Call("price"))
        await until(lambda: probes)
        cancelled.cancel()
        service.write("price", 2)
        later = ex.issue(Call("price"))
        await until(lambda: len(probes) == 2)
        for reply, thread in probes:
            reply.set()
            thread.join()
            await turns()
        assert (await later).value == 2
