"""Building the projects that tasks run in, from a table, once."""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

import attrs

from bench.replay import jail
from bench.toolchains import kits
from bench.toolchains.kits import SetupError as SetupError

_text = attrs.validators.instance_of(str)
_texts = attrs.validators.deep_iterable(_text, attrs.validators.instance_of(list))


@attrs.frozen(kw_only=True)
class Recipe:
    name: str
    tasks: list[str] = attrs.field(validator=_texts, repr=False)
    python: str = attrs.field(default="3.11", validator=_text)
    sdist: str = attrs.field(default="", validator=_text)
    npm: str = attrs.field(default="", validator=_text)
    kits: list[str] = attrs.field(factory=list, validator=_texts, repr=False)
    folder: str = attrs.field(default=".", validator=_text)
    packages: list[str] = attrs.field(factory=list, validator=_texts)
    import_from: str = attrs.field(default=".", validator=_text)
    setup: str = attrs.field(default="", validator=_text)
    warm: str = attrs.field(default="", validator=_text)


@attrs.frozen
class Environment:
    tree: Path
    venv: Path
    tools: Sequence[kits.Kit] = ()

    def variables(self) -> dict[str, str]:
        modules = self.venv / "node_modules"
        programs = [self.venv / "bin", *([modules / ".bin", _node()] if modules.exists() else [])]
        programs += (kit.folder / "bin" for kit in self.tools)
        return kits.variables(self.tools) | {
            "GOCACHE": f"{jail.WORKSPACE}/.cache/go",
            "CARGO_TARGET_DIR": f"{jail.WORKSPACE}/.cache/cargo",
            "PATH": ":".join(map(str, [*programs, "/usr/local/bin", "/usr/bin", "/bin"])),
            "HOME": jail.HOME,
            "LANG": "C.UTF-8",
            "PAGER": "cat",
            "PYTHONHASHSEED": "0",  # Otherwise no two runs write the same .pyc files.
            "NODE_PATH": str(modules),
            "npm_config_update_notifier": "false",
        }

    def needs(self) -> list[Path]:
        """What must be visible in the jail."""
        node = [_node().parent] if (self.venv / "node_modules").exists() else []
        return [*needs_of(self.venv), *node, *(kit.folder for kit in self.tools)]


def needs_of(venv: Path) -> list[Path]:
    return [venv, (venv / "bin/python").resolve().parent.parent]


def read_table(path: Path) -> dict[str, Recipe]:
    """Each task's recipe."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SetupError(f"{path}: {error}") from None
    if table.pop("version", None) != 1:
        raise SetupError(f"{path}: only `version = 1` is understood")
    defaults = table.pop("defaults", {})
    recipes: dict[str, Recipe] = {}
    for name, entry in table.items():
        try:
            parent = table[entry.pop("like")] if "like" in entry else defaults
            table[name] = parent | entry
            recipe = Recipe(name=name, **table[name])
        except (TypeError, KeyError, AttributeError) as error:
            raise SetupError(f"{path}: [{name}] is not a valid entry: {error.args[0]}") from None
        if sum(map(bool, (recipe.sdist, recipe.npm, recipe.kits))) != 1:
            raise SetupError(f"{path}: [{name}] needs exactly one of `sdist`, `npm` and `kits`")
        if unknown := set(recipe.kits) - kits.KITS.keys():
            raise SetupError(f"{path}: [{name}] names {min(unknown)!r}, which is no kit")
        recipes |= dict.fromkeys(recipe.tasks, recipe)
    return recipes


def build(recipe: Recipe, cache: Path) -> Environment:
    home = cache / f"{recipe.name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    environment = Environment(home / "tree", home / "venv", kits.closure(recipe.kits))
    for kit in environment.tools:
        kit.install()
    if (home / "ready").exists():
        return environment
    print(f"building {recipe.name} in {home}", file=sys.stderr)
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    make_venv(environment.venv, recipe.python, recipe.packages)
    _fetch(recipe, environment)
    site = next(environment.venv.glob("lib/*/site-packages"))
    (site / "testbed.pth").write_text(f"{Path(jail.WORKSPACE, recipe.import_from)}\n")
    variables = os.environ | {"VIRTUAL_ENV": str(environment.venv)}
    _run(["bash", "-ec", recipe.setup], environment.tree, variables)
    commit = "git -c user.name=bench -c user.email=bench@localhost commit -qm base"
    script = f"git init -q; git config gc.auto 0; git add -A; {commit}; git gc -q; {recipe.warm}"
    with jail.around(environment.tree, environment.needs()) as jailed:
        _run([*jailed, "bash", "-ec", script], home, environment.variables())
    (home / "ready").touch()
    return environment


def make_venv(venv: Path, python: str, packages: list[str]) -> None:
    uv = [sys.executable, "-m", "uv", "--quiet"]
    _run(
        [*uv, "venv", "--clear", "--seed", "--python", _interpreter(python), str(venv)], venv.parent
    )
    if packages:
        install = [
            "pip",
            "install",
            "--compile-bytecode",
            "--link-mode=copy",
            "--python",
            str(venv),
        ]
        _run([*uv, *install, *packages], venv.parent)


def _interpreter(version: str) -> str:
    """pyenv's shims hide the versions that are not selected, so look behind them."""
    root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    return str(next(root.glob(f"versions/{version}.*/bin/python"), version))


def _fetch(recipe: Recipe, environment: Environment) -> None:
    if recipe.kits:
        shutil.copytree(environment.tools[-1].folder / "tree", environment.tree)
        return
    download = environment.tree.with_name("download")
    download.mkdir()
    if recipe.npm:
        _run(["npm", "pack", "--silent", recipe.npm], download)
    else:
        pip = [str(environment.venv / "bin/python"), "-m", "pip", "download", "--no-deps"]
        _run([*pip, "--no-binary", recipe.sdist.partition("=")[0], recipe.sdist], download)
    with tarfile.open(next(download.iterdir())) as archive:
        archive.extractall(download / "unpacked", filter="data")
    (next((download / "unpacked").iterdir()) / recipe.folder).rename(environment.tree)
    shutil.rmtree(download)


def _node() -> Path:
    return Path(shutil.which("node") or "/usr/bin/node").resolve().parent


def _run(argv: list[str], cwd: Path, variables: dict[str, str] | None = None) -> None:
    try:
        done = subprocess.run(argv, cwd=cwd, env=variables, capture_output=True, errors="replace")
    except FileNotFoundError:
        raise SetupError(f"{argv[0]} is not installed") from None
    if done.returncode:
        raise SetupError(
            f"`{' '.join(argv)[-200:]}` failed:\n{(done.stdout + done.stderr)[-2000:]}"
        )
