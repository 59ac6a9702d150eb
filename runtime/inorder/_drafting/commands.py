import attrs


@attrs.frozen
class Command:
    shape: str


def parse(command: str) -> Command:
    return Command("".join(command.split(None, 1)[:1]))
