"""Resources outside the store."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs


@attrs.frozen(kw_only=True)
class Outside:
    """A resource outside the store, such as a row or a URL. It needs `read`, `probe` or both.

    An executor's `outside` maps names to these. For a family, it maps the start of the names to a
    function that is given a whole name and returns its `Outside`. The longest match wins.
    """

    read: Callable[[], tuple[Any, str]] | None = None
    """Gives the value, and a version taken before it or with it."""
    probe: Callable[[], str] | None = None
    """Gives the version alone."""
    early: bool = False
    """Whether a candidate may read it. The service sees such reads, even for wrong drafts."""
    by_value: bool = False
    """Whether a version can come back, as a content hash does. `read` must then take it with the
    value, and results carry `Caveat.BY_VALUE`."""

    def __attrs_post_init__(self) -> None:
        if self.read is None and (self.probe is None or self.by_value):
            raise ValueError("an outside resource needs `read`, or a `probe` that is not by value")

    def _version(self) -> str:
        if self.probe is not None:
            return checked_version(self.probe())
        assert self.read is not None
        return checked_version(self.read()[1])


Resources = Mapping[str, Outside | Callable[[str], Outside]]


def checked_version(version: object) -> str:
    """Refuse a missing version, which would otherwise equal every other missing one."""
    if not isinstance(version, str) or not version:
        raise TypeError(f"a version must be a non-empty string, not {version!r}")
    return version


def longest_match(resources: Resources, name: str) -> str | None:
    """The key that stands for a name: the name itself, or the longest family's start."""
    if name in resources:
        return name
    if not isinstance(resources, Mapping):
        return None
    try:
        families = [key for key in resources if name.startswith(key) and callable(resources[key])]
    except (NotImplementedError, TypeError):  # It is itself a family, with no list.
        return None
    return max(families, key=len, default=None)


def member(resources: Resources, key: str, name: str) -> Outside:
    entry = resources[key]
    found = entry(name) if callable(entry) else entry
    if not isinstance(found, Outside):
        raise TypeError(f"outside[{key!r}] must be an Outside, or a function that returns one")
    return found
