"""The third-party runtimes that run on Node.js."""

import os
from pathlib import Path

from inorder_conformance._agents.install import Package
from inorder_conformance._target import Launch, Progress, Target

_HERE = Path(__file__).parent
VERCEL_AI = Package("ai", "7.1.5", node="22.18")  # the first that runs TypeScript as it is


def launch(package: Package, progress: Progress, *argv: str | Path) -> Launch:
    """Run a TypeScript file that imports the package, away from the user's settings."""
    modules = {"INORDER_MODULES": os.fspath(package.modules(progress)), "NODE_OPTIONS": ""}
    boot = (_HERE / "_targets" / "boot.mjs").as_uri()
    return Launch(("node", "--import", boot, *map(str, argv)), modules, scratch_home=True)


def _vercel_ai(name: str, summary: str, *options: str) -> Target:
    adapter = _HERE / "_adapters" / "third_party" / "vercel_ai.mts"
    return Target(name, summary, lambda progress: launch(VERCEL_AI, progress, adapter, *options))


NODE_TARGETS = (
    _vercel_ai("vercel-ai", "The Vercel AI SDK's streamText"),
    _vercel_ai("vercel-ai-ordered", "The Vercel AI SDK, with toolCallConcurrency: 1", "ordered"),
)
