"""Play scenes against one agent: start it as often as it takes, and learn its tools on the way."""

import contextlib
from collections.abc import Set
from typing import Self

import attrs

from inorder_conformance._agents import wording
from inorder_conformance._agents.conversation import Conversation, Pace
from inorder_conformance._agents.model import messages
from inorder_conformance._agents.oracle import Manner, judge
from inorder_conformance._agents.profile import Profile
from inorder_conformance._agents.record import Record, exchanges
from inorder_conformance._agents.room import Room
from inorder_conformance._agents.stage import TOKEN
from inorder_conformance._agents.story import PATHS, WORDS, Act, Scene, Turn
from inorder_conformance._agents.tools import Spelling, guesses
from inorder_conformance._target import ConformError

_MOST_SCENES = 100  # in one conversation
_MOST_SILENCES = 6
_FILE = {"notes": ("apple", "birch")}
_READ = Turn((Act("read", "notes"),))
_TRIALS = {
    "shell": Scene({}, (Turn((Act("add", "notes", "cedar"),)),)),
    "echo": Scene({}, (Turn((Act("echo", "notes", "cedar"),)),)),
    "read": Scene(_FILE, (_READ,)),
    "edit": Scene(_FILE, (_READ, Turn((Act("edit", "notes", "cedar", old="apple"),)))),
    "write": Scene({}, (Turn((Act("write", "notes", "cedar"),)),)),
}
_WIDE = Scene({}, (Turn(tuple(Act("add", *each) for each in zip(PATHS[:3], WORDS, strict=False))),))
LACKS = {
    "echo": "its commands are not run by a shell",
    "read": "no read tool was found to work",
    "edit": "no edit tool was found to work",
    "write": "no write tool was found to work",
    "batches": "it asks for one call a turn",
    "interleaving": "its API never interleaves deltas, or it does not stream",
    "resume": "it takes a profile with a `resume` command",
}


def _result(trial: Record) -> str:
    (exchange,) = exchanges(trial.rounds[-1], trial.names)
    return exchange.result or "" if exchange else ""


class Director:
    def __init__(self, profile: Profile, pace: Pace, *, isolated: bool) -> None:
        self._profile, self._pace, self._isolated = profile, pace, isolated
        self._rooms = contextlib.ExitStack()
        self._conversation: Conversation | None = None
        self._tools: dict[str, Spelling] = {}
        self._output = ""
        self._so_far: list[Scene] = []
        self.manner, self.can = Manner(), set[str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._rooms.close()

    def rest(self) -> None:
        """End the conversation, which completes its records."""
        if self._conversation is not None:
            self._conversation.finish()
            self._output = self._conversation.last_output()
        self._conversation, self._so_far = None, []
        self._rooms.close()

    def _going(self, *, warm_up: bool) -> Conversation:
        """A warm-up gives the history something to keep, and lets a slow agent load its tools."""
        going = self._conversation
        if going is None or going.request is None or len(going) >= _MOST_SCENES:
            self.rest()
            room = self._rooms.enter_context(Room(isolated=self._isolated))
            going = self._conversation = Conversation(self._profile, room, self._pace)
            if warm_up:
                going.play(_TRIALS["shell"], self._tools)
                return self._going(warm_up=False)
        return going

    def learn(self, needs: Set[str]) -> None:
        """Find what the agent can do, of what is needed."""
        request = self._going(warm_up=False).request
        assert request is not None
        self.can |= set() if request.one_call_a_turn else {"batches"}
        self.can |= {"interleaving"} if request.streamed and request.api is not messages else set()
        self.can |= {"resume"} if self._profile.resume else set()
        wanted = {"shell", *needs, *(["read"] if "edit" in needs else [])}
        for role in (role for role in _TRIALS if role in wanted):
            given = self._tools["shell"] if role == "echo" else self._profile.tools.get(role)
            spellings = [given] if given else guesses(role, request.tools)
            # The first reply may have gone to a side request, and a result may be lost by chance.
            spellings = spellings[:1] * (role == "shell" or role in self._profile.tools) + spellings
            trials = []
            for spelling in spellings:
                trials.append(self._play(_TRIALS[role], {role: spelling}, trial=True))
                if self._worked(role, trials[-1]):
                    self._adopt(role, spelling, trials[-1])
                    break
            else:
                if role == "shell":
                    raise ConformError(self._why_no_shell(trials[0]))
        if "batches" in needs & self.can:
            seen = self._play(_WIDE, {}, trial=True).rounds[-1].seen
            self.manner = attrs.evolve(self.manner, width=len(seen.marks))

    def _worked(self, role: str, trial: Record) -> bool:
        round, line = trial.rounds[-1], trial.names.line
        if role == "read":
            return all(line(word) in round.text() for word in _FILE["notes"])
        if role == "shell":
            assert self._conversation is not None
            if round.after is None:
                return False
            # A tool that only starts a job, and says so, cannot be judged.
            detached = not TOKEN.search(round.text()) and wording.says_started(_result(trial))
            promised = bool(_result(trial)) and wording.claims_success(_result(trial), set())
            return not detached and self._conversation.lands(line("cedar"), promised=promised)
        lines = (line("cedar"), line("birch")) if role == "edit" else (line("cedar"),)
        return tuple(dict.fromkeys(round.seen.files.get("notes", ()))) == lines

    def _adopt(self, role: str, spelling: Spelling, trial: Record) -> None:
        self.can.add(role)
        if role == "echo":
            return
        self._tools[role] = spelling
        round = trial.rounds[-1]
        usual = {**self.manner.usual, role: wording.words(_result(trial))}
        copies = [count for text, count in round.news().items() if TOKEN.fullmatch(text)]
        self.manner = attrs.evolve(
            self.manner, usual=usual, copies=max([self.manner.copies, *copies])
        )

    def _why_no_shell(self, trial: Record) -> str:
        self.rest()
        call = trial.rounds[0].sent[0].call
        if trial.stopped and trial.rounds[0].seen.files:
            return (
                f"the agent cannot be audited: it ran a command, and then {trial.stopped}. It must"
                f" send the result to the model, with its tools, and go on. {self._output}"
            )
        said = (
            f"was sent, and {trial.stopped}" if trial.stopped else f"gave {_result(trial)!r:.500}"
        )
        return (
            f"the agent cannot be audited: it ran no command to its end."
            f" {call.name}({call.arguments}) {said}. Let it run commands"
            " without asking, in the folder where it starts, or map its shell tool under [tools] in"
            f" a profile. {self._output}"
        )

    def play(self, scene: Scene) -> Record:
        return self._play(scene, {}, warm_up=True)

    def _play(
        self,
        scene: Scene,
        trying: dict[str, Spelling],
        *,
        trial: bool = False,
        warm_up: bool = False,
    ) -> Record:
        """A scene that runs into the agent's limit on steps is played again, from a fresh start."""
        conversation = self._going(warm_up=warm_up)
        first = len(conversation) == 0
        record = conversation.play(scene, self._tools | trying)
        self._so_far += [] if trial else [scene]
        record.context = tuple(self._so_far)
        last = record.rounds[-1]
        if self._pace.silences > _MOST_SILENCES:
            self.rest()
            raise ConformError(
                f"the agent fell silent after a turn {self._pace.silences} times, without exiting."
                f" Raise --timeout if it is slow. {self._output}"
            )
        judgement = judge(record, self.manner)
        limited = (record.stopped and not last.turn.breaks) or (judgement.refused and not trial)
        if first or not limited or (judgement.divergence and not trial):
            return record
        self.rest()
        return self._play(scene, trying, trial=trial)
