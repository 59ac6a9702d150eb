"""How every check in this package says no."""


class Failure(Exception):
    """Something was refuted, or could not be established. Both are failures."""
