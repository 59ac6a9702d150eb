import json
import tomllib

import pytest
from typer.testing import CliRunner

from inorder._cli import build_app


def init(project, *arguments):
    return CliRunner().invoke(build_app(), ["init", str(project.path), *map(str, arguments)])


def checks(project):
    return tomllib.loads((project.path / "inorder.toml").read_text())["checks"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"tests/unit/test_a.py": ""}, ["pytest -q"]),
        (
            {"pyproject.toml": "[tool.pytest.ini_options]\r[tool.mypy]\r\n", "uv.lock": ""},
            ["uv run pytest -q", "uv run mypy ."],
        ),
        (
            {"package.json": '\ufeff{"scripts": {"test": "jest", "lint": "eslint --watch"}}'},
            ["npm test"],
        ),
        (
            {
                "package.json": '{"scripts": {"test": "ng test", "lint": "eslint --fix"}}',
                "mix.exs": "",
            },
            ["mix test"],
        ),
        (
            {
                "package.json": '{"scripts": {"test": "jest --watchman", "//": [""]}}',
                "bun.lock": "",
            },
            ["bun run test"],
        ),
        (
            {"package.json": '{"packageManager":"pnpm@9","scripts":{"test":"ng test --no-watch"}}'},
            ["pnpm test"],
        ),
        ({"Rakefile": "Rake::TestTask.new", "Gemfile": ""}, ["bundle exec rake test"]),
        ({"build.gradle.kts": "", "gradlew": ""}, ["./gradlew --no-daemon -q test"]),
        ({"manage.py": "DJANGO_SETTINGS_MODULE", "test_a.py": ""}, ["python manage.py test"]),
        ({"Makefile": ".PHONY: test\ncheck test: all\n"}, ["make test"]),
        ({"Cargo.toml": "", "go.mod": ""}, ["cargo test", "go test ./..."]),
        ({"Makefile": "test := 1\ncheck: all\n\ttouch ran\n"}, ["make check"]),
        (
            {"AGENTS.md": "Run `python -m pytest -x`, never `make deploy`.", "pytest.ini": ""},
            ["python -m pytest -x"],
        ),
        (
            {
                "Makefile": f"{'test ' * 150_000}\ncheck: {'a.o ' * 1000}\n",
                "package.json": json.dumps({"scripts": {"test": "tsc " * 200_000}}),
            },
            ["make check"],
        ),
    ],
)
def test_checks_are_proposed_from_the_projects_files(project, files, expected):
    for name, text in files.items():
        project.write(name, text)
    assert init(project).exit_code == 0
    assert checks(project) == expected


def test_what_an_agent_repeats_comes_first(project):
    commands = ["cd /repo && pytest -x 2>&1 | tail -9", "sed -i s/a/b/ a.py", "pytest -x", "make"]
    messages = []
    for n, command in enumerate(commands):
        call = {"id": str(n), "function": {"name": "bash", "arguments": {"command": command}}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(n), "content": ""},
        ]
    project.write("pytest.ini", "")
    assert init(project, project.write("log.json", json.dumps(messages))).exit_code == 0
    assert checks(project) == ["pytest -x"]


def test_a_broken_file_is_named(project, caplog):
    project.write("package.json", '{"scripts": {"test": "jest",}}')
    assert (init(project).exit_code, "package.json cannot be read" in caplog.text) == (1, True)


def test_nothing_is_overwritten_or_invented(project):
    project.write("package.json", '{"scripts": {"test": "echo no test specified"}}')
    assert init(project).exit_code == 1
    project.write("go.mod", "")
    assert "go test" in init(project, "--dry-run").stdout
    assert init(project, project.path / "missing.json").exit_code == 2
    assert not (project.path / "inorder.toml").exists()
    project.write("inorder.toml", "checks = ['mine']")
    assert "go test" in init(project).stdout
    assert checks(project) == ["mine"]
