"""The options that a workspace's configuration file can set too."""

import math
from collections.abc import Iterable
from typing import Any

import attrs

from inorder._calls.rules import DEFAULT_SECONDS, Service, patterns
from inorder._drafting.scheduler import Budget
from inorder._sandbox.evidence import Limits
from inorder_core import Http


class _Default(float):
    """A number that the caller did not give, and that the configuration may replace."""


LEASE: float = _Default(DEFAULT_SECONDS["clock_lease"])
PATIENCE: float = _Default(DEFAULT_SECONDS["patience"])


def _seconds(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{field.name} must be a number of seconds, not {value!r}")
    if not 0 <= value < math.inf:
        raise ValueError(f"{field.name} must be 0 or more finite seconds, not {value!r}")


def _sites(http: Iterable[Http | str]) -> tuple[Http, ...]:
    given = [http] if isinstance(http, Http | str) else http
    return tuple(each if isinstance(each, Http) else Http(each) for each in given)


def _services(services: Iterable[Service]) -> tuple[Service, ...]:
    named: dict[str, Service] = {}
    for service in services:
        if not isinstance(service, Service):
            raise TypeError(f"services must hold inorder.Service objects, not {service!r}")
        if named.setdefault(service.name, service) != service:
            raise ValueError(f"two services are named {service.name!r}: rename one")
    return tuple(named.values())


def _optional(cls: type) -> Any:
    def check(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if not isinstance(value, cls | None):
            raise TypeError(f"{field.name} must be an inorder.{cls.__name__}, not {value!r}")

    return check


@attrs.frozen
class Options:
    never_early: tuple[str, ...] = attrs.field(converter=patterns)
    services: tuple[Service, ...] = attrs.field(converter=_services)
    http: tuple[Http, ...] = attrs.field(converter=_sites)
    budget: Budget | None = attrs.field(validator=_optional(Budget))
    limits: Limits | None = attrs.field(validator=_optional(Limits))
    clock_lease: float = attrs.field(validator=_seconds)
    patience: float = attrs.field(validator=_seconds)
    fsync: bool | None
    checks: tuple[str, ...] = attrs.field(default=(), converter=patterns)

    def configured(self, workspace: str) -> "Options":
        """The file adds to the lists, and fills in what the caller left out."""
        from inorder._config import workspace_options

        found = workspace_options(workspace)
        names = {service.name for service in self.services}
        others = [each for each in found.get("services", ()) if each.name not in names]
        unset = {
            name: found[name]
            for name in ("budget", "limits", "clock_lease", "patience", "fsync")
            if name in found and isinstance(getattr(self, name), _Default | None)
        }
        return attrs.evolve(
            self,
            never_early=(*self.never_early, *found.get("never_early", ())),
            services=(*self.services, *others),
            checks=(*self.checks, *found.get("checks", ())),
            http=(*self.http, *found.get("http", ())),
            **unset,
        )
