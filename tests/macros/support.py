"""Small recordings in tau's format."""

import json

from tests.agent.support import says


def run(task, *moves, reward=1.0):
    """Each move is a user's text, an agent's as a 1-tuple, or (tool, arguments, result)."""
    messages = []
    for move in moves:
        if isinstance(move, str):
            messages.append({"role": "user", "content": move})
        elif len(move) == 1:
            messages.append({"role": "assistant", "content": move[0]})
        else:
            tool, arguments, result = move
            text = result if isinstance(result, str) else json.dumps(result)
            messages += [
                says((tool, arguments)),
                {"role": "tool", "tool_call_id": "c0", "content": text},
            ]
    return {"task_id": task, "reward": reward, "traj": messages}


def lookup(task, *, follows=True, reward=1.0):
    """The agent looks a user up, and then the first of the user's orders."""
    user, order = f"user_{task}", f"B{task}"
    order_call = [("get_order", {"id": order}, "open")] if follows else []
    user_call = ("get_user", {"id": user}, {"orders": [order]})
    return run(task, f"Hello, I am {user}.", user_call, *order_call, ("Done.",), reward=reward)


def write(path, runs):
    path.write_text(json.dumps(runs))
    return path
