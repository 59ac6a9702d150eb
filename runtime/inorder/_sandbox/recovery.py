"""What dead executors left behind."""

import contextlib
import os
from collections.abc import Collection, Iterator

from inorder._sandbox import files, journal, scratch, versions
from inorder._sandbox.evidence import PendingWrite
from inorder._sandbox.promotion import Lander, Step, after_chmod, sync_folders


class Orphan:
    """A dead executor's session. It is ours alone until `finish`."""

    def __init__(self, folder: str, lock: int) -> None:
        self._folder, self._lock = folder, lock
        self._journal = f"{folder}/journal"
        self.workspace, entries = journal.read(self._journal)
        try:
            self.unknown: list[str] = [str(entry["real"]) for entry in entries if "real" in entry]
            """The calls that began to run for real, and whose outcome is not known."""
            self.promoting = any("steps" in entry for entry in entries)
            """Whether it died in a promotion, even if all the writes had landed."""
            self._staging = [path for entry in entries for path in entry.get("staging", ())]
            steps = [Step(**step) for entry in entries for step in entry.get("steps", ())]
            kept = [str(each) for entry in entries for each in entry.get("conflicts", ())]
            lander = Lander()
            self._stamps = [step for step in steps if step.action == "stamp"]
            now = {s.path: lander.target_of(s) for s in steps if s.action != "stamp"}
            self._steps = [
                s for s in steps if s.action != "stamp" and not _has_landed(s, now[s.path])
            ]
        except (TypeError, ValueError, IndexError) as error:
            raise journal.damaged(self._journal, error) from error
        self.writes = [PendingWrite(s.resource, s.before, now[s.path]) for s in self._steps]
        self.writes += [PendingWrite(resource, "as the run saw it", "kept") for resource in kept]

    def finish(self, redo: Collection[str] = ()) -> tuple[str, ...]:
        """Redo these writes and remove the leftovers. Returns the ones that could not be redone."""
        chosen = set(redo)
        lander = Lander()
        steps = [step for step in self._steps if step.resource in chosen]
        lander.take(steps)
        if len(steps) == len(self._steps) and not lander.clashes:
            # Only the times that the run chose, as tar does: a reading of the clock is stale now.
            lander.take(step for step in self._stamps if not step.fresh)
        sync_folders(steps)
        for folder in self._staging:
            if os.path.basename(folder).startswith(".inorder-"):
                files.remove_tree(folder)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._journal)
        scratch.remove_session(self._folder, self._lock)
        return tuple(lander.clashes)


def _has_landed(step: Step, now: str) -> bool:
    if step.action == "place":
        try:
            return os.lstat(step.staged).st_ino != step.inode
        except FileNotFoundError:
            return True
    if step.action == "chmod":
        return now == after_chmod(step)
    return step.action == "keep" or now == versions.ABSENT


def find_orphans(workspace: str, stores: list[str]) -> Iterator[Orphan]:
    """Yields this workspace's orphans, and sweeps away others' that have nothing to tell."""
    for store in filter(scratch.is_private, stores):
        for key in _names(store):
            ours = key == scratch.workspace_key(workspace)
            for name in _names(f"{store}/{key}"):
                folder = f"{store}/{key}/{name}"
                if (lock := scratch.try_lock(folder)) is None:
                    continue
                try:
                    orphan = Orphan(folder, lock)
                except journal.JournalError:
                    scratch.unlock(lock)
                    if ours:
                        raise
                    continue
                has_news = orphan.promoting or orphan.unknown
                if ours:
                    yield orphan
                elif has_news and os.path.exists(orphan.workspace or ""):
                    scratch.unlock(lock)
                else:
                    orphan.finish()


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
