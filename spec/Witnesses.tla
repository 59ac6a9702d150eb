------------------------------ MODULE Witnesses ------------------------------
(***************************************************************************)
(* Claims that are false of the real protocol.  TLC's counterexample to    *)
(* each is a witness: that something wanted can happen, or that something  *)
(* is not promised.                                                        *)
(***************************************************************************)
EXTENDS Properties

\* A protocol that reused nothing would keep every promise.  This one does more.
NeverReuses == ~Reusing

NeverChains == ~(Reusing /\ \E read \in Range(Box.reads) : read.source # None)

NeverSquashesAChain == ~(Due("Squash") /\ Order.cause = "lineage")

NeverUsesAGuess == ~(Reusing /\ Box.guesses # {})

NeverOutlivesItsParent == ~(Reusing /\ Box.under # Nothing /\ Boxes({"gone"}) # {})

NeverRecovers == \A a \in Range(answers) : a.outcome # "recovered"

NeverReusesAnError == ~(Reusing /\ Box.tool = "find" /\ Box.view = <<Absent>>)

\* The tool was given the store's error in the middle of a promotion, and went on to write.
NeverResumes == ~(core.head.conflicts # <<>> /\ driver.real # NoRun /\ driver.real.last # <<>>)

NeverCommitsAMacro == ~(Reusing /\ S!Call.chooser = "macro")

\* With one candidate and this constraint, the second call's work ends before the first call's.
FirstEndsLast == Due("Answer") => Boxes({"done"}) # {}
NeverOutOfOrder == ~(Reusing /\ Order.call = 2 /\ Box.call = 2)

-----------------------------------------------------------------------------
(***************************************************************************)
(* What is not promised.  Several of the properties join these, in models  *)
(* that go beyond their conditions.                                        *)
(***************************************************************************)

\* Secrecy of intent: an outside service is read only for a call that was issued.
Discreet ==
  \A c \in Boxes({"running", "done"}) :
    (\E read \in Range(driver.boxes[c].reads) : read.resource = "remote") =>
      \E call \in Range(calls) : call.tool = driver.boxes[c].tool

\* A constraint that leaves only the calls that reuse a candidate.
NoRealRun == ~Due("Run")

\* Agents with minds of their own.
AppendThenLook(n) == IF n = 1 THEN {"append"} ELSE {"look"}
SpreadThenThink(n) == IF n = 1 THEN {"spread"} ELSE {"think"}
ScanSecond(n) == IF n = 2 THEN {"scan"} ELSE Tools \ {"scan"}
DeployFirst(n) == IF n = 1 THEN {"deploy"} ELSE Tools \ {"deploy"}

=============================================================================
