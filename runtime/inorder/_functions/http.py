"""URLs as outside resources, validated by ETag."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import attrs

from inorder_core import Outside

if TYPE_CHECKING:
    from http.client import HTTPResponse


def _is_url(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def _own_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return dict(headers)


@attrs.frozen
class Http:
    """Lets candidates read the URLs at or under `prefix`, with `ctx.fetch(url)`.

    The server sees these reads, even those of wrong drafts.
    """

    prefix: str = attrs.field(validator=attrs.validators.instance_of(str))
    unique_etags: bool = attrs.field(default=False, kw_only=True)
    """Whether a URL's ETag never comes back, as a revision number does not and a hash does."""
    headers: Mapping[str, str] = attrs.field(
        factory=dict, converter=_own_headers, kw_only=True, repr=False, hash=False
    )
    timeout: float = attrs.field(default=30.0, kw_only=True)

    def __attrs_post_init__(self) -> None:
        parts = urlsplit(self.prefix)
        if not (_is_url(self.prefix) and parts.hostname) or parts.query or parts.fragment:
            raise ValueError(
                f"{self.prefix!r} is no URL prefix: give a scheme, a host and perhaps a path, as "
                "in 'https://docs.example/api/'"
            )

    def _covers(self, url: str) -> bool:
        ours, theirs = urlsplit(self.prefix), urlsplit(url)
        folder = ours.path.rstrip("/") + "/"
        climbs = ".." in unquote(theirs.path).replace("\\", "/").split("/")
        return ours[:2] == theirs[:2] and f"{theirs.path}/".startswith(folder) and not climbs


class OutsideResources(Mapping[str, Outside]):
    """The named resources, and every URL. One that was not declared is read only for real."""

    def __init__(self, named: Mapping[str, Outside], http: Iterable[Http]) -> None:
        self._named = named
        self._http = tuple(http)

    def __getitem__(self, name: str) -> Outside:
        if name in self._named or not _is_url(name):
            return self._named[name]
        site = next((each for each in self._http if each._covers(name)), None)
        return Outside(
            read=functools.partial(_read, name, site),
            probe=functools.partial(_probe, name, site),
            early=site is not None,
            by_value=site is None or not site.unique_etags,
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)


def _open(url: str, site: Http | None, method: str) -> "HTTPResponse":
    import urllib.request  # It takes as long to import as the rest of the executor.

    class Redirects(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *args):  # type: ignore[no-untyped-def]
            # A declaration covers its prefix alone, and its headers may hold a credential.
            allowed = site is None or site._covers(args[-1])
            return super().redirect_request(*args) if allowed else None

    headers = {"Cache-Control": "no-cache", **(site.headers if site else {})}
    request = urllib.request.Request(url, headers=headers, method=method)
    timeout = site.timeout if site else attrs.fields(Http).timeout.default
    response: HTTPResponse = urllib.request.build_opener(Redirects).open(request, timeout=timeout)
    return response


def _version(response: "HTTPResponse") -> str:
    """Empty unless the server vouches for the very bytes, which a weak ETag does not."""
    etag = response.headers.get("ETag", "").strip()
    strong = etag and not etag.startswith("W/")
    return f"{response.status} {response.url} {etag}" if strong else ""


def _read(url: str, site: Http | None) -> tuple[bytes, str]:
    with _open(url, site, "GET") as response:
        return response.read(), _version(response)


def _probe(url: str, site: Http | None) -> str:
    from urllib.error import HTTPError

    try:
        with _open(url, site, "HEAD") as response:
            if version := _version(response):
                return version
    except HTTPError as error:
        error.close()
    with _open(url, site, "GET") as response:  # Not every server answers HEAD as it does GET.
        return _version(response)
