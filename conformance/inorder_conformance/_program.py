"""What ``inorder conform`` does with its arguments."""

import contextlib
import json
import os
import re
import shlex
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
from rich.console import Console
from rich.text import Text

from inorder_conformance import _closing, _expect, _matrix, _registry, _saved
from inorder_conformance._agents import audit as agent_audit
from inorder_conformance._agents import profile
from inorder_conformance._agents import targets as agents
from inorder_conformance._agents.profile import Profile
from inorder_conformance._audit import Options, audit, own_the_process
from inorder_conformance._results import Audit, Finding, Report, Verdict
from inorder_conformance._target import ConformError, Target
from inorder_conformance._targets.environment import cache_folder

__all__ = ["Options", "Outputs", "errors_exit", "list_targets", "parse_shard", "run"]

ERROR = 2
_WORST_FIRST = (ERROR, 1, 3, 0)
_QUIET = 10  # seconds between lines of progress, where there is no terminal


@contextlib.contextmanager
def errors_exit() -> Iterator[None]:
    try:
        yield
    except ConformError as error:
        _complain(f"error: {error}")
        raise SystemExit(ERROR) from None
    except BrokenPipeError:  # as under `| head`, which Typer ends quietly
        raise
    except Exception:  # Python would exit 1, which here accuses the runtime
        _complain(f"{traceback.format_exc()}error: the judge itself failed. Please report it")
        raise SystemExit(ERROR) from None


def _complain(text: str) -> None:
    print(_matrix.printable(text), file=sys.stderr)


def _say(text: str) -> None:
    print(_matrix.printable(text), flush=True)


def parse_shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())):
        raise ConformError(f"--shard must be I/N, such as 2/8, not {text!r}")
    return int(match[1]), int(match[2])


def list_targets() -> None:
    for target in _registry.KNOWN.values():
        print(f"{target.name:<24}{target.summary}")
    print(f"{_registry.SEEDED + 'ANOMALY':<24}A runtime with that one fault seeded into it")
    for name, summary in agents.summaries().items():
        print(f"{name:<24}{summary}")


@attrs.frozen
class Outputs:
    json: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    save: Path | None = None
    known: Path | None = None

    def check(self) -> None:
        """Refuse a path that cannot be written now, and not after a long audit."""
        for path in filter(None, (self.json, self.junit, self.html, self.known)):
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise ConformError(f"cannot write {path}: name a file in a folder that exists")
        if self.save is not None:
            with _writing(self.save):
                self.save.mkdir(parents=True, exist_ok=True)

        self._known()

    def _known(self) -> _expect.Known:
        """What the file of known results holds so far. Any other file is not overwritten."""
        begun = self.known is not None and self.known.is_file() and self.known.stat().st_size
        return _expect.load(self.known) if self.known and begun else {}

    def saved(self, audit: Audit, finding: Finding) -> Path | None:
        if self.save is None or finding.counterexample is None:
            return None
        name = re.sub(r"[^\w-]", "-", f"{audit.target}-{finding.anomaly}")
        return self.save / f"{name}.json"

    def write(self, report: Report, options: Options) -> None:
        texts = {}
        if self.known is not None and not any(each.error for each in report.audits):
            texts[self.known] = _expect.dumps(self._known(), report, options)
        if self.json is not None:
            texts[self.json] = json.dumps(report.to_json(), indent=1) + "\n"
        if self.junit is not None:
            from inorder_conformance._reports import junit

            texts[self.junit] = junit.render(report)
        if self.html is not None:
            from inorder_conformance._reports import html

            texts[self.html] = html.render(report)
        for each in report.audits:
            for finding in each.findings:
                if (path := self.saved(each, finding)) and finding.counterexample:
                    story = finding.counterexample.story
                    texts[path] = _saved.dumps(each.target, finding.anomaly, story)
        for path, text in texts.items():
            with _writing(path):
                path.write_text(text, encoding="utf-8", errors="backslashreplace")


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConformError(f"cannot write {path}: {error.strerror}") from None


def run(
    names: Sequence[str],
    command: str | None,
    replay: Path | None,
    options: Options,
    outputs: Outputs,
    agent: str | None = None,
    expect: Path | None = None,
) -> int:
    """Audit, report, and return the exit code."""
    targets = _named(names)
    words = [[name] for name in dict.fromkeys(names)]
    if agent is not None:
        targets.append(profile.for_command(agent))
        words.append(["--agent", agent])
    if command is not None:
        targets.append(_registry.for_command(command))
        words.append(["--cmd", command])
    if replay is not None:
        saved = _saved.load(replay)
        options = attrs.evolve(options, replay=(saved.anomaly, saved.story))
        targets = _for_replay(replay, saved, targets)
    bundled = not targets
    targets = targets or [_registry.lookup(name) for name in _registry.DEFAULT]
    words = words or [[target.name] for target in targets]
    outputs.check()
    known = None if expect is None or outputs.known else _expect.load(expect)
    if known is not None and (new := [t.name for t in targets if t.name not in known]):
        raise ConformError(f"{expect} has no results for {new[0]}: add them with --write-expect")
    own_the_process()
    report = Report(options.seed, _audit_all(targets, options, together=bundled))
    _matrix.show(report, Console(highlight=False), timelines=not bundled)
    outputs.write(report, options)
    if outputs.save is None and replay is None:
        outputs = attrs.evolve(outputs, save=_keep_stories(report, options))
    for each, named in zip(report.audits, words, strict=True):
        _remark(each, replayed=replay is not None)
        for line in _closing.untested(each):
            _say(line)
        for finding in each.having(Verdict.VIOLATION):
            _say(_closing.replay(named, finding, options, replay or outputs.saved(each, finding)))
    code, remark = min((each.exit_code for each in report.audits), key=_WORST_FIRST.index), ""
    if code != ERROR and outputs.known is not None:
        code, remark = 0, f"as written to {outputs.known}"
    elif code != ERROR and (known is not None or bundled):
        problems = [
            f"{each.target}: {problem}"
            for target, each in zip(targets, report.audits, strict=True)
            for problem in _surprises(target, each, known, options)
        ]
        for problem in problems:
            (_say if known else _complain)(problem)
        if problems and known:
            _say(f"If that is right, run again with --write-expect {shlex.quote(str(expect))}")
        idle = any(each.exit_code == 3 for each in report.audits)
        code = 1 if problems else 3 if idle and known else 0
        remark = f"{len(problems)} not as expected" if problems else "as expected"
    _say(_closing.verdict(report.audits, code, remark))
    return code


def _keep_stories(report: Report, options: Options) -> Path | None:
    """An agent's violation takes minutes to find again, so its story is saved unasked."""
    accused = (each for each in report.audits if each.having(Verdict.VIOLATION))
    if any("agent" in each.capabilities for each in accused):
        with contextlib.suppress(ConformError):
            kept = Outputs(save=cache_folder().with_name("found"))
            kept.check()
            kept.write(report, options)
            return kept.save
    return None


def _remark(audit: Audit, *, replayed: bool) -> None:
    if audit.error is not None:
        _complain(f"error: {audit.target}: {audit.error}")
    elif audit.exit_code == 3:
        _complain(f"{audit.target}: nothing was tested")
    elif "drafts" in audit.capabilities and not (
        audit.exit_code or audit.counts.reuses or replayed
    ):
        _complain(f"{audit.target}: no result was seen to be reused, so none was audited")


def _surprises(
    target: Target | Profile, audit: Audit, known: _expect.Known | None, options: Options
) -> Iterable[str]:
    if known is not None:
        return _expect.differences(known, audit, options)
    return _registry.surprises(target, audit) if isinstance(target, Target) else ()


def _named(names: Sequence[str]) -> list[Target | Profile]:
    """Two releases of one agent are told apart by the names that they were given."""
    found = {name: agents.lookup(name) or _registry.lookup(name) for name in names}
    own = [target.name for target in found.values()]
    return [attrs.evolve(t, name=n) if own.count(t.name) > 1 else t for n, t in found.items()]


def _for_replay(
    path: Path, saved: _saved.Saved, given: list[Target | Profile]
) -> list[Target | Profile]:
    """A file never chooses what is executed, but for our own targets."""
    of_agent = isinstance(saved.story, tuple)
    if not given and of_agent and not agents.is_bundled(saved.target):
        raise ConformError(f"{path} came from your own agent: give its --agent or profile again")
    if not given and saved.target == "adapter":
        raise ConformError(f"{path} came from your own adapter: give its --cmd again")
    targets = given or (_named([saved.target]) if of_agent else [_registry.lookup(saved.target)])
    if other := next((t for t in targets if isinstance(t, Profile) != of_agent), None):
        kind = "an agent" if of_agent else "a runtime"
        raise ConformError(f"{path} is a story for {kind}, which {other.name} is not")
    return targets


def _audit_all(
    targets: Sequence[Target | Profile], options: Options, *, together: bool
) -> tuple[Audit, ...]:
    """`together` is the overview: side by side, with few generated stories for all but one."""
    console = Console(stderr=True, highlight=False)
    options = attrs.evolve(options, spread=options.spread and not together)
    over = threading.Event()
    with console.status("") as status:

        def one(target: Target | Profile) -> Audit:
            printed = time.monotonic()

            def progress(text: str) -> None:
                nonlocal printed
                if over.is_set():
                    raise ConformError("interrupted")
                status.update(Text(_matrix.printable(f"{target.name}: {text}")))
                slow = isinstance(target, Profile) and time.monotonic() > printed + _QUIET
                if slow and not console.is_terminal:
                    printed = time.monotonic()
                    install(text)

            def install(text: str) -> None:
                console.print(Text(_matrix.printable(f"{target.name}: {text}")))

            if isinstance(target, Profile):
                return agent_audit.audit(target, options, progress, install)
            shown = attrs.evolve(target, prepare=lambda _: target.prepare(install))
            if together and not options.only and target.name == "inorder-lease0":
                clock = attrs.evolve(options, only=["stale-clock"], decisions=0)
                return audit(shown, clock, progress)  # in all else it is `inorder`
            if together and options.examples is None and target.name != "reference":
                return audit(shown, attrs.evolve(options, examples=1), progress)
            return audit(shown, options, progress)

        if not together:
            return tuple(map(one, targets))
        with ThreadPoolExecutor(len(targets)) as pool:
            try:
                return tuple(pool.map(one, targets))
            finally:
                over.set()
