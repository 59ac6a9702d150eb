import pytest

from proofs.failure import Failure
from proofs.sabotage import always_passing
from proofs.symbolic.analysis import Refuted, confirm
from proofs.symbolic.contracts import record_check


def endless(numbers: list[int]) -> bool:
    """post: _"""
    return sum(abs(number) for number in numbers) >= 0


def never_applies(number: int) -> bool:
    """
    pre: number != number
    post: _
    """
    return True


def unstated(number: int) -> bool:
    return True


def test_the_shipped_function_is_what_is_analysed():
    confirm(record_check)
    with always_passing("record_check"), pytest.raises(Refuted):
        confirm(record_check)


@pytest.mark.parametrize("contract", [endless, never_applies, unstated])
def test_anything_short_of_confirmation_fails(contract):
    with pytest.raises(Failure, match="did not confirm"):
        confirm(contract, seconds=0.3)
