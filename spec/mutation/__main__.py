"""`python -m spec.mutation`, which `make mutate-spec` runs."""

import tomllib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from inorder._tlc import TlcError
from spec.manifest import Kind, ManifestError, load
from spec.mutation.hunt import hunter

HARMLESS = Path(__file__).with_name("harmless.toml")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def excused(text: str) -> set[str]:
    groups = tomllib.loads(text)["harmless"]
    if not all(group["because"].strip() for group in groups):
        raise ManifestError(f"Every group in {HARMLESS.name} needs a reason.")
    return {name for group in groups for name in group["mutants"]}


def faults(survivors: Collection[str], harmless: Collection[str]) -> list[str]:
    unlisted = [f"survived, with no reason given: {n}" for n in survivors if n not in harmless]
    stale = sorted(name for name in harmless if name not in survivors)
    return unlisted + [f"listed as harmless, but refuted or gone: {name}" for name in stale]


@app.command()
def main(
    all_up_to: Annotated[
        int, typer.Option(help="Try even the listed mutants on models of so many states.")
    ] = 3_000,
) -> None:
    """Try each mutant on the models that hold, smallest first, until one refutes it."""
    try:
        manifest, text = load(), HARMLESS.read_text(encoding="utf-8")
        harmless = excused(text)
        only = tomllib.loads(text)["refuted_by"] | dict.fromkeys(harmless)  # Of larger models.
        models = [m for m in manifest.models if m.kind is Kind.HOLDS and not m.deep]
        causes: Counter[str] = Counter()
        with hunter(manifest) as hunt:
            alive = hunt.names
            for model in sorted(models, key=lambda model: model.states):
                small = model.states <= all_up_to
                tried = [n for n in alive if small or only.get(n, model.name) == model.name]
                if not tried:
                    continue
                refuted = hunt.refute(model, tried)
                causes.update(refuted.values())
                alive = [name for name in alive if name not in refuted]
                print(f"{model.name} refutes {len(refuted)}, and {len(alive)} are left", flush=True)
                print("".join(f"  {name}: {by}\n" for name, by in refuted.items()), end="")
    except (TlcError, ManifestError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from error
    by = ", ".join(f"{count} by {cause}" for cause, count in causes.most_common())
    print(f"{causes.total()} of {len(hunt.names)} mutants are refuted: {by}.")
    found = faults(alive, harmless)
    print("\n".join(found) or f"The other {len(alive)} are listed as harmless.")
    raise typer.Exit(1 if found else 0)


if __name__ == "__main__":
    app()
