"""What is kept of a real run's output."""

LIMIT = 256 << 20
"""The bytes, of both streams together, at which a real run is ended."""


class Stream:
    """All that was written to one pipe or, given `keep`, that many bytes from its two ends."""

    def __init__(self, keep: int | None) -> None:
        self._keep = keep
        self._data = bytearray()
        self.omitted = 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if self._keep is not None and len(self._data) > 2 * self._keep:
            self._shorten(self._keep)

    def _shorten(self, size: int) -> None:
        if (excess := len(self._data) - size) > 0:
            del self._data[size // 2 : size // 2 + excess]
            self.omitted += excess

    def take(self) -> tuple[bytes, bool]:
        """Its bytes, and whether there was memory for all of them."""
        if self._keep is not None:
            self._shorten(self._keep)
        data, self._data, whole = self._data, bytearray(), True
        while True:
            try:
                return bytes(data), whole
            except MemoryError:
                del data[len(data) // 4 :]
                whole = False
