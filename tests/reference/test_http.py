"""Which ETags are versions, and which rule a URL falls under."""

import http.server
import threading

import pytest

from inorder_core import Caveat, Effect, Http, Tool
from tests.reference.stores import HOSTS, drafted

pytestmark = pytest.mark.parametrize("host", HOSTS, ids=["reference", "production"])
FETCH = Tool(lambda ctx, url: ctx.fetch(url), Effect.EXTERNAL, name="fetch")


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        moved = self.path == "/moved"
        self.send_response(302 if moved else 200)
        self.send_header("Location", "/api/x")
        for etag in self.server.etags:
            self.send_header("ETag", etag)
        self.end_headers()
        self.wfile.write(self.headers.get("Rule", "").encode() * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Site) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def fetched(host, url, rules):
    with host([FETCH], http=rules) as ex:
        drafted(ex, FETCH.call(url))
        return ex.call(FETCH.call(url))


def test_only_a_well_formed_strong_etag_is_a_version(host, server):
    strong = [['"1"'], ['"W/é\\" ']]
    weak = [[], [""], ['W/"1"'], ['w/"1"'], ["1"], ['""'], ["*"], ['"a b"'], ['"1'], ['"1"x']]
    for server.etags in (*strong, *weak, ['"1", "2"'], ['"1"', 'W/"2"']):
        result = fetched(host, server.url, [server.url])
        assert (result.error, result.reused) == (None, server.etags in strong), server.etags


@pytest.mark.parametrize("order", [1, -1])
def test_the_most_specific_rule_wins(host, server, order):
    server.etags = ['"1"']
    rules = [
        Http(server.url, unique_etags=True, headers={"Rule": "site"}),
        Http(f"{server.url}/api/", headers={"Rule": "api"}),
    ][::order]
    inner, outer = (fetched(host, server.url + path, rules) for path in ("/api/x", "/apix"))
    assert (inner.value, inner.reused, inner.caveats) == (b"api", True, {Caveat.BY_VALUE})
    assert (outer.value, outer.reused, outer.caveats) == (b"site", True, set())
    for path in ("/moved", "/%61pi/x", "//api/x", "/./api/x"):
        assert not fetched(host, server.url + path, rules).reused
