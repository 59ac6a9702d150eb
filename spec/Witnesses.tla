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

NeverCommitsAMacro == ~(Reusing /\ S!Call.chooser = "macro")

\* With one candidate and this constraint, the second call's work ends before the first call's.
FirstEndsLast == Due("Answer") => Boxes({"done"}) # {}
NeverOutOfOrder == ~(Reusing /\ Order.call = 2 /\ Box.call = 2)

-----------------------------------------------------------------------------
(***************************************************************************)
(* What is not promised.  NoLostWrite, RefinesSerial, Together and         *)
(* OwnHistory join these in models that go beyond their conditions.        *)
(***************************************************************************)

\* Atomic visibility: an outsider sees all of a promotion or none of it.
AllOrNothing == journal.promotion /\ S!Open # {} => S!Landed \in {{}, Writes(S!Call.tool)}

\* Secrecy of intent: an outside service is read only for a call that was issued.
Discreet ==
  \A c \in Boxes({"running", "done"}) :
    (\E read \in Range(driver.boxes[c].reads) : read.resource = "remote") =>
      \E call \in Range(calls) : call.tool = driver.boxes[c].tool

\* An agent with a mind of its own: it appends, and then only looks.
AppendThenLook(n) == IF n = 1 THEN {"append"} ELSE {"look"}

=============================================================================
