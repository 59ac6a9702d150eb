"""The helper's C files call and include only those below them, in the order that main.c gives."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hatch_build import SANDBOX

SOURCES = Path(__file__).parents[2] / SANDBOX / "helper"


def declared_order(sources):
    rows = re.findall(r"^ \*   \w[\w ]*?  +(\w.*)$", (sources / "main.c").read_text(), re.MULTILINE)
    return " ".join(rows).split()


def compile_objects(files, folder):
    subprocess.run(["cc", "-c", "-std=gnu11", "-Werror", *files], cwd=folder, check=True)


def uses(sources, objects):
    """Each (user, used) pair of files, from the linker's symbols and from the includes."""
    objects = sorted(objects.glob("*.o"))
    table = subprocess.run(["nm", "-APg", *objects], capture_output=True, text=True, check=True)
    symbols = [line.split()[:3] for line in table.stdout.splitlines()]
    owners = {name: Path(file).stem for file, name, kind in symbols if kind != "U"}
    return {(Path(file).stem, owners[name]) for file, name, _ in symbols if name in owners} | {
        (file.stem, header)
        for file in sources.glob("*.[ch]")
        for header in re.findall(r'#include "(\w+)\.h"', file.read_text())
    }


def upward(sources, objects):
    order = declared_order(sources)
    return {(a, b) for a, b in uses(sources, objects) if order.index(a) > order.index(b)}


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    compile_objects(SOURCES.glob("*.c"), folder)
    return folder


def test_every_file_has_one_place():
    assert sorted(declared_order(SOURCES)) == sorted({file.stem for file in SOURCES.glob("*.[ch]")})


def test_calls_and_includes_run_down(objects):
    assert ("walk", "tree") in uses(SOURCES, objects)
    assert upward(SOURCES, objects) == set()


@pytest.mark.parametrize(
    "addition", ['#include "files.h"', "void on_open(void);\nvoid climb(void) { on_open(); }"]
)
def test_a_cycle_is_noticed(objects, tmp_path, addition):
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    shutil.copytree(objects, tmp_path, dirs_exist_ok=True)
    with open(tmp_path / "tree.c", "a") as file:
        print(addition, file=file)
    compile_objects(["tree.c"], tmp_path)
    assert upward(tmp_path, tmp_path) == {("tree", "files")}
