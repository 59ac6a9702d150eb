from inorder_core import Call, Effect, Executor, MemoryStore, Tool


def get(ctx, name):
    return ctx.read(name, None)


def put(ctx, name, value):
    ctx.write(name, value)


def add(ctx, name, amount=1):
    total = ctx.read(name, 0) + amount
    ctx.write(name, total)
    return total


def put_all(ctx, values):
    for name, value in values.items():
        ctx.write(name, value)


def remove(ctx, name):
    ctx.delete(name)


def ls(ctx, folder=""):
    return ctx.list(folder)


TOOLS = [
    *(Tool(tool, Effect.READ) for tool in (get, ls)),
    *(Tool(tool, Effect.BUFFERED) for tool in (put, add, put_all, remove)),
]


def call(tool, **args):
    return Call(tool, args)


def setup(initial=None, tools=(), **options):
    store = options.pop("store", None) or MemoryStore(initial)
    return Executor([*TOOLS, *tools], store=store, **options), store


def run_early(executor, *chain):
    executor.draft(*chain)
    executor.settle()


def step_until(executor, kind):
    """Make the head's moves up to the first of this kind, and leave that one unmade."""
    while (move := executor.moves()[0]).kind != kind:
        executor.step(move)
    return move
