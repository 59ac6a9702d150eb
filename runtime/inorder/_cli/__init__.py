"""The ``inorder`` program.

Each public module of this package is one subcommand, given by its function ``command``. All of
them load at start-up, so each imports its heavy dependencies inside that function.
"""

import sys

TYPE_CHECKING = False  # `inorder run` has no time to import typing.
if TYPE_CHECKING:
    import typer


def build_app() -> "typer.Typer":
    import importlib
    import pkgutil
    from typing import Annotated

    import typer

    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    def show_version(asked: bool) -> None:
        if asked:
            from importlib.metadata import version

            typer.echo(f"inorder {version('inorder')}")
            raise typer.Exit

    option = typer.Option("--version", callback=show_version, help="Print the version.")

    @app.callback()
    def _root(version: Annotated[bool, option] = False) -> None:
        """Run an agent's tool calls early, commit them in order, and audit runtimes that try."""

    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            command = importlib.import_module(f"{__name__}.{module.name}").command
            app.command(module.name.replace("_", "-"))(command)
    return app


def main() -> None:
    if sys.argv[1:2] == ["run"] and sys.argv[2:] not in ([], ["--help"]):
        from inorder._client import run

        words = sys.argv[3 if sys.argv[2] == "--" else 2 :]
        if len(words) > 1 and not any(c in words[0] for c in "$ \t\n"):
            # Bash would run the first word alone: `make` for `make clean`.
            sys.stderr.write("error: give the whole command in quotes: inorder run 'make test'\n")
            sys.exit(2)
        run(["-c", *words])
    build_app()(prog_name="inorder")
