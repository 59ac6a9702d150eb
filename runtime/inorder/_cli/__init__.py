"""The ``inorder`` program.

Each public module of this package is one subcommand, given by its function ``command``. All of
them load at start-up, so each imports its heavy dependencies inside that function.
"""

import importlib
import pkgutil

import typer


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def _root() -> None:
        """Run an agent's tool calls early, commit them in order, and audit runtimes that try."""

    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            command = importlib.import_module(f"{__name__}.{module.name}").command
            app.command(module.name.replace("_", "-"))(command)
    return app


def main() -> None:
    build_app()(prog_name="inorder")
