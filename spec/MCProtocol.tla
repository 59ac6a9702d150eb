----------------------------- MODULE MCProtocol -----------------------------
(***************************************************************************)
(* What TLC is given.  models.toml holds the configurations.               *)
(***************************************************************************)
EXTENDS Broken, Witnesses

\* The way in which the controller decided, for each command that has several.
Decisions ==
  IF Due("Squash") THEN {"squash " \o Order.cause}
  ELSE IF Due("Answer")
       THEN {"answer " \o Order.outcome} \cup {"caveat " \o c : c \in Order.caveats}
  ELSE {}

\* Always true.  It prints each decision the first time, to show that the models reach them all.
ASSUME TLCSet(1, {})
Census ==
  \A d \in Decisions \ TLCGet(1) : TLCSet(1, TLCGet(1) \cup {d}) /\ PrintT(<<"reached", d>>)

=============================================================================
