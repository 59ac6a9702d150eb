"""URLs as outside resources, validated by ETag."""

import functools
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

import attrs

from inorder_core._outside import Outside

if TYPE_CHECKING:
    from http.client import HTTPResponse


_STRONG_ETAG = re.compile(r'"[\x21\x23-\x7e\x80-\xff]+"')  # RFC 9110, section 8.8.3.


def _is_url(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def _own_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return dict(headers)


@attrs.frozen
class Http:
    """Lets candidates read the URLs at or under `prefix`, with `ctx.fetch(url)`.

    The server sees these reads, even those of wrong drafts. Where several cover a URL, the one with
    the longest prefix applies.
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

    def _covers(self, url: str, *, loosely: bool = False) -> bool:
        """`loosely` compares paths as a server might, however they are spelt."""
        ours, theirs = urlsplit(self.prefix), urlsplit(url)
        folder, path = ours.path, theirs.path
        climbs = ".." in unquote(path).replace("\\", "/").split("/")
        if loosely:
            folder, path = _respelt(folder), _respelt(path)
        inside = f"{path}/".startswith(folder.rstrip("/") + "/")
        return _origin(ours) == _origin(theirs) and inside and not climbs

    @property
    def _depth(self) -> int:
        return _respelt(urlsplit(self.prefix).path).rstrip("/").count("/")


def _origin(url: SplitResult) -> tuple[str, str]:
    default_port = ":443" if url.scheme == "https" else ":80"
    return url.scheme, url.netloc.lower().removesuffix(default_port)


def _respelt(path: str) -> str:
    return posixpath.normpath("/" + unquote(path).replace("\\", "/").lstrip("/")).lower()


class Sites:
    """Every URL as an outside resource. One that no rule covers is read only for real."""

    def __init__(self, http: Iterable[Http | str]) -> None:
        given = [http] if isinstance(http, Http | str) else http
        rules = (each if isinstance(each, Http) else Http(each) for each in given)
        self._rules = sorted(rules, key=lambda rule: -rule._depth)

    def rule(self, url: str, *, loosely: bool = False) -> Http | None:
        return next((each for each in self._rules if each._covers(url, loosely=loosely)), None)

    def outranks(self, family: str | None, name: str) -> bool:
        """Whether this is a URL, and no more specific family of the user's has it."""
        if family is None or not _is_url(name):
            return _is_url(name)
        rule = self.rule(name)
        return rule is not None and len(rule.prefix.rstrip("/")) > len(family.rstrip("/"))

    def resource(self, url: str) -> Outside:
        site = self.rule(url)
        return Outside(
            read=functools.partial(self._read, url, site),
            probe=functools.partial(self._probe, url, site),
            early=site is not None,
            by_value=site is None or not site.unique_etags,
        )

    def _version(self, response: "HTTPResponse", site: Http | None) -> str:
        """Empty unless the server vouches for the very bytes, which a weak ETag does not."""
        etag = ",".join(response.headers.get_all("ETag", ())).strip(" \t")
        # A redirect, or another spelling, may have led to where a more specific rule applies.
        if self.rule(response.url, loosely=True) is not site or not _STRONG_ETAG.fullmatch(etag):
            return ""
        return f"{response.status} {response.url} {etag}"

    def _read(self, url: str, site: Http | None) -> tuple[bytes, str]:
        with _open(url, site, "GET") as response:
            return response.read(), self._version(response, site)

    def _probe(self, url: str, site: Http | None) -> str:
        from urllib.error import HTTPError

        try:
            with _open(url, site, "HEAD") as response:
                if version := self._version(response, site):
                    return version
        except HTTPError as error:
            error.close()
        with _open(url, site, "GET") as response:  # Not every server answers HEAD as it does GET.
            return self._version(response, site)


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
