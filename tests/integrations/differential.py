"""What the three differential tests share.

Each plays a story twice: in its turns with inorder, and one call to a turn on the bare framework.
"""

import itertools
import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

quick = settings(
    max_examples=int(os.environ.get("INORDER_EXAMPLES", "40")),
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # A story is short, and shrinking one takes a minute.
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def stories(tools, most=5):
    """Turns of `(tool, text)`, where the text is the call's own."""

    def numbered(turns):
        numbers = itertools.count()
        return [[(tool, f"t{next(numbers)}") for tool in turn] for turn in turns]

    turn = st.lists(st.sampled_from(tools), min_size=2, max_size=most)
    return st.lists(turn, min_size=1, max_size=2).map(numbered)


def one_to_a_turn(story):
    return [[call] for turn in story for call in turn]


denials = st.sets(st.sampled_from([f"t{n}" for n in range(10)]), max_size=4)


def lag(text):
    """Earlier calls are slower, so that any which overlap end in the wrong order."""
    return 0.002 * (4 - int(text[1:]) % 5)
