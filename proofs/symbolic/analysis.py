"""Running CrossHair. It also stays quiet when it gives up, so only its confirmation passes."""

from collections.abc import Callable

from crosshair.core_and_libs import AnalysisKind, MessageType, analyze_function, run_checkables
from crosshair.options import AnalysisOptionSet

from proofs.failure import Failure

Contract = Callable[..., bool]


class Refuted(Failure):
    """CrossHair found arguments for which a contract is false."""


def confirm(contract: Contract, seconds: float = 120) -> None:
    options = AnalysisOptionSet(
        analysis_kind=[AnalysisKind.PEP316],
        report_all=True,
        per_condition_timeout=seconds,
        per_path_timeout=seconds,
        max_uninteresting_iterations=10**9,
    )
    messages = run_checkables(analyze_function(contract, options))
    states = [message.state for message in messages]
    if states != [MessageType.CONFIRMED]:
        said = "; ".join(message.message for message in messages) or "it found no contract"
        kind = Refuted if MessageType.POST_FAIL in states else Failure
        raise kind(f"CrossHair did not confirm {contract.__name__}: {said}")
