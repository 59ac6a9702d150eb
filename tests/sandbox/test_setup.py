"""The build hook, and what is said where the sandbox cannot work."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from typer.testing import CliRunner

from hatch_build import SANDBOX
from inorder._cli import build_app
from inorder._sandbox import Sandbox, diagnosis
from tests.sandbox.support import enter_user_namespace, mount

ROOT = Path(__file__).parents[2]


def build(tmp_path, version):
    project = tmp_path / "project"
    skipped = shutil.ignore_patterns("__pycache__", "inorder-helper")
    for name in ["runtime", "refimpl", "conformance"]:
        shutil.copytree(ROOT / name, project / name, ignore=skipped)
    for name in ["pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"]:
        shutil.copy(ROOT / name, project)
    (project / "spec").mkdir()
    (project / "spec/Core.tla").touch()
    [wheel] = WheelBuilder(str(project)).build(directory=str(tmp_path), versions=[version])
    return Path(wheel)


def test_a_wheel_holds_the_helper_and_names_its_platform(tmp_path):
    wheel = build(tmp_path, "standard")
    assert wheel.name.endswith("-py3-none-linux_x86_64.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert archive.getinfo("inorder/_sandbox/inorder-helper").external_attr >> 16 & 0o111
        assert "inorder/_spec/Core.tla" in archive.namelist()
    assert (tmp_path / "project" / SANDBOX / "inorder-helper").exists()


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_wheel_builds_without_a_compiler(tmp_path, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    wheel = build(tmp_path, "standard")
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "inorder/_sandbox/inorder-helper" not in archive.namelist()


def test_doctor_on_a_working_machine(tmp_path):
    result = CliRunner().invoke(build_app(), ["doctor", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert "Commands can run early here." in result.output


def test_doctor_on_another_platform(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    result = CliRunner().invoke(build_app(), ["doctor", str(tmp_path)])
    assert result.exit_code == 1
    assert "needs Linux" in result.output
    assert "Fix:" in result.output


def test_a_missing_helper(tmp_path):
    with Sandbox(tmp_path, helper=str(tmp_path / "none")) as box:
        assert "C compiler" in box.unavailable
    assert "gcc" in diagnosis.diagnose(str(tmp_path), str(tmp_path / "none"))[-1].fix


def test_a_kernel_that_refuses_namespaces(lab):
    enter_user_namespace()
    Path("/proc/sys/user/max_user_namespaces").write_text("0")  # in this test's namespace only
    assert "cannot create namespaces" in lab.box.unavailable
    assert "max_user_namespaces" in diagnosis.remedy(lab.box.unavailable, Path("/"))
    assert "cannot create namespaces" in lab.refused("true")


def test_a_container_that_masks_proc(lab):
    enter_user_namespace()
    mount("tmpfs", Path("/proc/sys"))
    assert "cannot mount /proc" in lab.box.unavailable


def test_a_workspace_that_holds_a_mount(lab):
    enter_user_namespace()
    mount("tmpfs", lab.ws / "a b")
    assert f"holds the mount point {lab.ws}/a b" in lab.box.unavailable


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1", "AppArmor profile"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"),
        ("proc/sys/kernel/osrelease", "5.15.0-91-generic", "Linux 5.19"),
        (".dockerenv", "", "seccomp=unconfined"),
    ],
)
def test_remedies(tmp_path, name, value, fix):
    problem = "cannot create namespaces: Operation not permitted"
    assert fix not in diagnosis.remedy(problem, tmp_path)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(value + "\n")
    assert fix in diagnosis.remedy(problem, tmp_path)


@pytest.mark.parametrize(
    "config", [b"", b"0\0", b"3\0", b"3\0cwd", b"3\0nonsense\0x\0", b"3\0" + b"root\0a\0b\0c\0" * 9]
)
def test_the_helper_refuses_a_bad_configuration(tools, config):
    helper = tools.folder / "sanitized"
    done = subprocess.run([helper], input=config, capture_output=True, check=True)
    assert done.stdout.startswith(b"failed\0")
    assert done.stderr == b""
