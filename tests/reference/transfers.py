"""Transfers over SQLite, against another process that never stops making deposits in plain SQL.

Run it as `python -m tests.reference.transfers COUNT`.
"""

import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from inorder_core import Effect, SqliteStore, Tool
from tests.reference.stores import HOSTS, transfer

ACCOUNTS = "abcdefgh"
DEPOSITOR = """
import random, select, sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=0)  # SQLite's own wait would seldom get a turn.
print(flush=True)
while not select.select([sys.stdin], [], [], 0.001)[0]:
    account = random.choice(sys.argv[2])
    try:
        with database:
            database.execute("UPDATE resources SET value = value + 1 WHERE name = ?", account)
            database.execute("INSERT INTO deposits VALUES (?)", account)
    except sqlite3.OperationalError as error:
        assert "locked" in str(error)
"""


def play(host, count, folder):
    """How the calls ended, and by how much each account differs from what was put in it."""
    path, dice, tally = Path(folder, "bank.db"), random.Random(0), Counter()
    balances = Counter(dict.fromkeys(ACCOUNTS, 1000))
    tool = Tool(transfer, Effect.BUFFERED)
    with SqliteStore(path, timeout=60) as store, host([tool], store=store) as executor:
        store.write_all(balances)
        database = sqlite3.connect(path)
        database.execute("CREATE TABLE deposits (account)")
        command = [sys.executable, "-c", DEPOSITOR, path, ACCOUNTS]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            for _ in range(count):
                source, target = dice.sample(ACCOUNTS, 2)
                call = tool.call(source, target, 7)
                if dice.random() < 0.9:
                    executor.speculate(call)
                    executor.settle()
                result = executor.call(call)
                result.unwrap()
                tally["reused" if result.reused else "real"] += 1
                balances.update({source: -7, target: 7})
        assert other.returncode == 0
        deposits = [account for (account,) in database.execute("SELECT * FROM deposits")]
        database.close()
        balances.update(deposits)
        tally["deposits"] = len(deposits)
        return tally, [store.read(name)[0] - balances[name] for name in ACCOUNTS]


if __name__ == "__main__":
    for each in HOSTS:
        with tempfile.TemporaryDirectory() as scratch:
            started = time.monotonic()
            tally, errors = play(each, int(sys.argv[1]), scratch)
        print(each.__name__, dict(tally), "errors:", errors, f"{time.monotonic() - started:.0f} s")
        if any(errors):
            sys.exit(1)
