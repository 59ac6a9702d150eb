"""What a run of the agent loop gives back."""

from collections import Counter

import attrs

from inorder._agent.costs import strong_cost, weak_cost
from inorder._agent.messages import Message
from inorder._agent.models import Usage
from inorder_core import Result

ROLES = ("agent", "run_ahead", "drafter", "reviewer")


@attrs.define
class Transcript:
    """The history, who chose each call, and what was spent. `str()` gives the figures as text."""

    messages: list[Message] = attrs.field(repr=False)
    text: str | None = None
    """The final message. None if the run reached its limit of turns."""
    calls: list[tuple[str, Result]] = attrs.field(factory=list, repr=False)
    """Each issued call of the history, after its chooser: agent, macro, drafter or reviewer."""
    usage: dict[str, Usage] = attrs.Factory(lambda: {role: Usage() for role in ROLES})
    """By role. A branch that survived counts for `agent`, so `run_ahead` is what was wasted."""
    counts: Counter[str] = attrs.Factory(Counter)

    def __str__(self) -> str:
        lines = [f"{'':10}{'requests':>9}{'tokens in':>11}{'tokens out':>11}{'seconds':>9}"]
        for role, used in self.usage.items():
            if used.requests:
                note = f"  ({used.estimated} estimated)" if used.estimated else ""
                lines.append(
                    f"{role:10}{used.requests:9}{used.input_tokens:11}{used.output_tokens:11}"
                    f"{used.seconds:9.2f}{note}"
                )
        if counts := +self.counts:
            lines.append(", ".join(f"{name}: {count}" for name, count in counts.items()))
        return "\n".join(lines + self._beside_the_cost_model())

    def _beside_the_cost_model(self) -> list[str]:
        counts = self.counts
        steps = counts["accepted"] + counts["rejections"]
        if not steps:
            return []
        p, n = counts["accepted"] / steps, counts["reviewed"] / counts["reviews"]
        repair = counts["repairs"] / max(1, counts["rejections"])
        turns = counts["repairs"] + counts["stale"]
        lines = [
            f"Per reviewed step, at acceptance {p:.2f}, chunk length {n:.1f}, repair {repair:.2f}:",
            _compare(
                "strong calls", (counts["reviews"] + turns) / steps, strong_cost(p, n, repair)
            ),
        ]
        agent, reviewer, drafter = (self.usage[role] for role in ("agent", "reviewer", "drafter"))
        if agent.tokens and agent.seconds:  # Without a turn of its own there is no unit.
            tokens = reviewer.tokens * agent.requests / agent.tokens
            predicted = strong_cost(p, n, repair, tokens / counts["reviews"])
            lines.append(_compare("strong tokens, in turns", (tokens + turns) / steps, predicted))
            turn = agent.seconds / agent.requests
            verdict, step = (u.seconds / u.requests / turn for u in (reviewer, drafter))
            spent = verdict * counts["reviews"] + step * counts["reviewed"] + turns
            predicted = strong_cost(p, n, repair, verdict) + weak_cost(p, n, step)
            lines.append(_compare("models' time, in turns", spent / steps, predicted))
        return lines


def _compare(what: str, measured: float, predicted: float) -> str:
    return f"  {what}: {measured:.2f} (the cost model predicts {predicted:.2f})"
