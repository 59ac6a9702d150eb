import shutil
import sys
from pathlib import Path

import pytest

import inorder_conformance
from inorder_conformance._audit import Options, audit
from inorder_conformance._registry import for_command
from inorder_conformance._results import Verdict

TEMPLATES = Path(inorder_conformance.__file__).with_name("templates")
# Between them: a directory, an environment, a timeout, a failure, a batch and both decisions.
PLAYED = (
    "wrong-directory",
    "wrong-environment",
    "replayed-timeout",
    "replayed-refusal",
    "lossy-result",
    "effect-during-approval",
)


@pytest.fixture(params=[(sys.executable, "adapter.py"), ("node", "adapter.mjs")], ids=["py", "js"])
def template(request, tmp_path):
    program, name = request.param
    return program, Path(shutil.copy(TEMPLATES / name, tmp_path))


def audited(program, source, *only):
    result = audit(for_command([program, str(source)]), Options(only=only, examples=0))
    assert result.error is None
    return result


def test_a_copy_of_the_template_passes(template):
    assert len(template[1].read_text().splitlines()) < 100
    result = audited(*template, *PLAYED)
    assert result.exit_code == 0
    assert not result.having(Verdict.NOT_APPLICABLE)


def test_a_fault_put_into_the_template_is_caught(template):
    program, source = template
    text = source.read_text().replace(" / call.cwd", "")
    source.write_text(text.replace("join(this.workspace, cwd)", "this.workspace"))
    assert audited(program, source, "wrong-directory").exit_code == 1
