"""What /proc says of a process."""


def stat_of(process: int | str) -> list[bytes]:
    """The fields after its name, which may hold anything: its state, its parent, and so on."""
    with open(f"/proc/{process}/stat", "rb", buffering=0) as file:
        return file.read(1 << 16).rpartition(b")")[2].split()
