"""Stores and hosts that the tests of store faults share."""

import threading

import inorder
import inorder_core
from inorder_core import MemoryStore


class Swapping(MemoryStore):
    """Has `write_all`, and no transactions."""

    def __init__(self, initial=None):
        self._whole = threading.RLock()
        super().__init__(initial)

    def write(self, *args):
        with self._whole:
            return super().write(*args)

    def write_all(self, values, expected):
        with self._whole:
            if any(self.version(name) != version for name, version in expected.items()):
                return None
            return {name: MemoryStore.write(self, name, value) for name, value in values.items()}


def production(tools, **options):
    return inorder.Shell(None, tools=tools, **options)


HOSTS = [inorder_core.Executor, production]


def drafted(host, *calls):
    host.speculate(*calls)
    assert host.settle()


def transfer(ctx, source="a", target="b", amount=10):
    ctx.write(source, ctx.read(source) - amount)
    ctx.write(target, ctx.read(target) + amount)
    return "done"
