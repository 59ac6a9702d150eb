"""The cost model of reviewed chunks, as SpecAgent gives it (arXiv 2610.21463)."""


def steps_per_review(acceptance: float, length: float) -> float:
    """How far one review takes the agent, counting the step that replaces a rejected one."""
    return length if acceptance >= 1 else float((1 - acceptance**length) / (1 - acceptance))


def strong_cost(acceptance: float, length: float, repair: float, verdict: float = 1.0) -> float:
    """The strong model's cost for a step, where taking the step itself costs 1.

    `repair` is the share of rejections that need a turn, and `verdict` the cost of a review.
    """
    return verdict / steps_per_review(acceptance, length) + repair * (1 - acceptance)


def weak_cost(acceptance: float, length: float, step: float) -> float:
    """The weak model's cost for a step, where drafting one costs `step`."""
    return step * length / steps_per_review(acceptance, length)
