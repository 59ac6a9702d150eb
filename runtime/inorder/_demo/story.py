"""The project, and what the agent does to it."""

import attrs

FILES = {
    "primes.py": '''\
def is_prime(n):
    """Wether n has exactly two divisors."""
    if n < 1:
        return False
    d = 2
    while d * d < n:
        if n % d == 0:
            return False
        d += 1
    return True
''',
    "known.txt": "2 3 5 7 7919\n",
    "test_primes.py": """\
import unittest
from pathlib import Path

from primes import is_prime

KNOWN = Path("known.txt").read_text().split()


class Primes(unittest.TestCase):
    def test_known_primes(self):
        self.assertTrue(all(is_prime(int(n)) for n in KNOWN))

    def test_one_is_not_prime(self):
        self.assertFalse(is_prime(1))

    def test_count_below_300000(self):
        self.assertEqual(sum(map(is_prime, range(2, 300_000))), 25_997)
""",
}
TESTS = "python3 -B -m unittest"


@attrs.frozen
class Turn:
    thinking: float
    """Seconds that stand in for the model's time."""
    command: str
    meanwhile: tuple[str, str] | None = None
    """A file and its new text, which somebody else saves just before the command is issued."""


TURNS = [
    Turn(0.3, TESTS),
    Turn(0.3, "cat primes.py"),
    Turn(0.4, "sed -i.bak 's/d < n/d <= n/' primes.py"),
    Turn(1.2, TESTS),
    Turn(0.4, "sed -i.bak 's/n < 1/n < 2/' primes.py"),
    Turn(1.2, TESTS, meanwhile=("known.txt", "2 3 5 7 7917\n")),
    Turn(0.4, "sed -i.bak 's/7917/7927/' known.txt"),
    Turn(1.2, TESTS),
    Turn(0.4, "sed -i.bak 's/Wether/Whether/' primes.py"),
    Turn(1.2, TESTS),
]
