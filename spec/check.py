"""Check the specification with TLC: `python -m spec.check`."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from itertools import count
from pathlib import Path
from typing import Annotated

import typer
from attrs import evolve

from inorder._tlc import Result, TlcError, find_jar, find_java, find_spec
from spec import judge, story
from spec.manifest import PATH, Kind, Manifest, ManifestError, Model, load, record

_HEADINGS = {
    Kind.HOLDS: "What holds",
    Kind.WITNESS: "What can happen",
    Kind.BROKEN: "What goes wrong in a broken variant",
    Kind.UNPROMISED: "What is not promised",
}

_PROGRESS = re.compile(r"Progress\(\d+\) at .*/min\), ([\d,]+) distinct states found")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    names: Annotated[list[str] | None, typer.Argument(help="Check only these models.")] = None,
    deep: Annotated[bool, typer.Option("--deep", help="Add the models of larger bounds.")] = False,
    rewrite: Annotated[
        bool, typer.Option("--record", help="Write the figures found into the manifest.")
    ] = False,
    export: Annotated[
        Path | None, typer.Option(help="Only write the modules and configurations to a new folder.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="How many models to check at once.")] = min(
        4, os.cpu_count() or 1
    ),
    path: Annotated[Path, typer.Option("--manifest", help="The list of models.")] = PATH,
) -> None:
    """Check the models. Exit with 1 if one is not as expected, and 2 if they cannot be checked."""
    try:
        manifest = load(path)
        models = _select(manifest, names or [], deep)
        if export:
            _export(manifest, models, export)
            return
        print(f"Checking {len(models)} models with {find_jar()} on {find_java()}")
        faults = _check(manifest, models, jobs, path if rewrite else None, whole=not names)
    except (TlcError, ManifestError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from error
    for fault in faults:
        print(f"FAILED: {fault}.")
    raise typer.Exit(1 if faults else 0)


def _select(manifest: Manifest, names: Sequence[str], deep: bool) -> list[Model]:
    known = {model.name: model for model in manifest.models}
    for name in names:
        if name not in known:
            near = get_close_matches(name, known) or known
            raise ManifestError(f"There is no model {name}. Try one of: {', '.join(near)}.")
    if names:
        return [model for model in manifest.models if model.name in names]
    return [model for model in manifest.models if deep or not model.deep]


def _export(manifest: Manifest, models: Sequence[Model], folder: Path) -> None:
    modules = list(find_spec().glob("*.tla"))
    folder.mkdir(parents=True)
    for module in modules:
        shutil.copy(module, folder)
    for model in models:
        (folder / f"{model.name}.cfg").write_text(manifest.config(model), encoding="utf-8")
    print(f"In {folder}, run: java -jar tla2tools.jar -config NAME {judge.MODULE}")


def _check(
    manifest: Manifest, models: Sequence[Model], jobs: int, record_in: Path | None, *, whole: bool
) -> list[str]:
    began = time.monotonic()
    runs: list[tuple[Model, Result]] = []
    faults: list[str] = []
    for model, result in _explore(manifest, models, jobs):
        if record_in and not judge.wrong_verdict(manifest, model, result):
            model = _record(model, result, record_in)
        if not runs or runs[-1][0].kind is not model.kind:
            print(f"\n{_HEADINGS[model.kind]}\n")
        found = list(judge.faults(manifest, model, result))
        _report(model, result, ok=not found)
        faults += [f"{model.name}: {fault}" for fault in found]
        runs.append((model, result))
    if whole and manifest.features:
        _tabulate(manifest.features, judge.meetings(manifest, runs))
    passed = [result.states for _, result in runs if result.passed]
    print(
        f"\n{len(passed)} models hold, in {sum(passed):,} distinct states. "
        f"{len(runs) - len(passed)} have a counterexample. {time.monotonic() - began:.0f} s."
    )
    return faults + (list(judge.gaps(manifest, runs)) if whole else [])


def _record(model: Model, result: Result, path: Path) -> Model:
    for key, figure in judge.figures(result).items():
        record(model.name, key, figure, path)
    return evolve(model, states=result.states, steps=judge.figures(result).get("steps", 0))


def _explore(
    manifest: Manifest, models: Sequence[Model], jobs: int
) -> Iterator[tuple[Model, Result]]:
    """Results by kind, and within a kind the largest first, so that no core idles at the end."""
    ordered = sorted(models, key=lambda model: (list(Kind).index(model.kind), -model.states))

    ended = count(1)

    def explore(model: Model) -> Result:
        def listen(line: str) -> None:
            if found := _PROGRESS.match(line):
                typer.echo(f"... {model.name}: {found[1]} of {model.states:,} states", err=True)

        began = time.monotonic()
        try:
            result = judge.explore(manifest, model, listen)
        except TlcError as error:
            raise TlcError(f"{model.name}: {error}") from error
        seconds = time.monotonic() - began
        typer.echo(f"[{next(ended)}/{len(models)}] {model.name}, {seconds:.0f} s", err=True)
        return result

    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield from zip(ordered, pool.map(explore, ordered), strict=True)
        finally:
            pool.shutdown(cancel_futures=True)


def _tabulate(features: Sequence[str], table: Mapping[tuple[str, str], Sequence[str]]) -> None:
    print("\nIn how many models each two features meet. The columns are in the rows' order.\n")
    for row, feature in enumerate(features):
        cells = "".join(f"{len(table[other, feature]):>3}" for other in features[:row])
        print(f"{feature:<13}{cells}  .")
    print(f"\n{sum(map(bool, table.values()))} of {len(table)} pairs meet.")


def _report(model: Model, result: Result, *, ok: bool) -> None:
    if result.passed:
        outcome = f"{result.states:>9,} states"
    else:
        outcome = f"refutes {result.violated or model.violates or result.verdict}"
    print(f"{'ok' if ok else 'FAILED':<6} {model.name:<26} {outcome}\n       {model.about}")
    for number, line in enumerate(story.tell(result), 1):
        print(f"       {number:>3}. {line}")
    print(end="" if result.passed else "\n", flush=True)


if __name__ == "__main__":
    app()
