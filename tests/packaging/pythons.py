"""Install the wheel on conda-forge's Pythons, and use it as a new user would.

`python -m tests.packaging.pythons 3.14 lowest` tries those two. "lowest" is the oldest Python with
the lowest version that we declare of each dependency, and the newest of what those need in turn.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSIONS = ["3.11", "3.12", "3.13", "3.14"]
UV = Path(sys.executable).with_name("uv")

README = """
import inorder
results, run = [], inorder.Shell.run
inorder.Shell.run = lambda *args, **options: results.append(run(*args, **options)) or results[-1]
{example}
assert any(result.reused for result in results), [result.reason for result in results]
"""
PIPELINE = """
import inorder, watchfiles
with inorder.Shell(".") as sh:
    sh.speculate("seq 5 | tail -1")
    sh.settle()
    result = sh.run("seq 5 | tail -2")
    assert result.reused, result.reason
"""
LAZY_ANNOTATION = """
import asyncio, inorder
def price(item: str, rate: {annotation} = None): ...
async def main():
    async with inorder.Executor(tools=[price]) as executor:
        model = lambda _, tools: str(tools[0]["function"]["parameters"]["properties"])
        return (await inorder.Agent(executor, model).run("go")).text
assert "'item': {{'type': 'string'}}" in asyncio.run(main())
"""


def run(*command, folder=ROOT, status=0):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    output = done.stdout + done.stderr
    if done.returncode != status or "Traceback" in output:
        sys.exit(f"{output}\nFailed with status {done.returncode}: {command!s:.300}")


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S))


def install(wheel, name, folder):
    version = VERSIONS[0] if name == "lowest" else name
    channel = "--override-channels", "--channel", "conda-forge"
    run("micromamba", "create", "--yes", "--prefix", folder, *channel, f"python={version}")
    lowest = ["--resolution", "lowest-direct", "--requirement", "pyproject.toml"]
    python = folder / "bin" / "python"
    run(UV, "pip", "install", "--python", python, wheel, *(lowest if name == "lowest" else ()))
    return python


def use(python, name, folder):
    annotation = "Unimported | None" if name == "3.14" else "'Unimported | None'"
    for script in (
        README.format(example=examples("README.md")),
        examples("docs/tutorials/embed.md"),
        PIPELINE,
        LAZY_ANNOTATION.format(annotation=annotation),
    ):
        (folder / "example.py").write_text(script)
        run(python, "example.py", folder=folder)
    inorder = python.with_name("inorder")
    run(inorder, "--help", folder=folder)
    run(inorder, "report", "--no-such-flag", folder=folder, status=2)
    run(inorder, "report", ROOT / "tests/log/version-1.jsonl", "-o", "a.html", folder=folder)
    audit = "conform", "reference", "--only", "stale-content", "--html", "b.html"
    run(inorder, *audit, folder=folder)


def main(names):
    if shutil.which("micromamba") is None:
        sys.exit("micromamba is needed to install conda-forge's Pythons: put it on the PATH")
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", scratch)
        (wheel,) = Path(scratch).glob("*.whl")
        for name in names:
            (folder := Path(scratch, name)).mkdir()
            use(install(wheel, name, folder / "python"), name, folder)
            print(f"{name}: the README's example reuses, and the commands work", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [*VERSIONS, "lowest"])
