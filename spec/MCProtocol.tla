----------------------------- MODULE MCProtocol -----------------------------
(***************************************************************************)
(* What TLC is given.  MCProtocol.cfg is one configuration, and            *)
(* models.toml holds the others.  The rest of this module only takes note  *)
(* of what a model reaches, so that the runner can tell what none does.    *)
(***************************************************************************)
EXTENDS Broken, Witnesses

\* The way in which the controller decided, for each command that has several.
Decisions ==
  IF Due("Squash") THEN {"squash " \o Order.cause}
  ELSE IF Due("Answer")
       THEN {"answer " \o Order.outcome} \cup {"caveat " \o c : c \in Order.caveats}
  ELSE {}

(***************************************************************************)
(* A feature is in play if it has touched a call or a candidate that is    *)
(* there now, or is about to be able to.  Two features meet if they are in *)
(* play in one state.  To be switched on in one model is not enough.       *)
(***************************************************************************)

InPlay ==
  LET If(condition, features) == IF condition THEN features ELSE {}
      OfCandidate(c) ==
        {IF c.call = None THEN "draft" ELSE "ahead"}
          \cup If(c.basis # {} \/ c.bound # {}, {"chain"})
          \cup If(driver.boxes[c.id].guesses # {}, {"guess"})
          \cup If(c.stage = "running", Features \cap {"cut", "gap", "garble"})
          \cup If(c.stage = "running" /\ Fallible(c.action.key), Features \cap {"flake"})
          \cup If(\E r \in Range(c.record.reads) : r.kind = "value", {"by-value"})
          \cup (Features \cap {"discard"})
      OfAction(a) ==  \* A call that is recovered has no action of its own.
        If(a.key \in Tools, a.effects \cap {"opaque", "timed", "external", "irreversible"})
          \cup If(a.needs # {}, {"operand"})
      OfCall(e) == ({e.chooser} \ {"agent"}) \cup If(e.standing = "held", {"hold"})
      writing == core.candidates # <<>> /\ S!Targets # {}
  IN UNION {OfCandidate(c) \cup OfAction(c.action) : c \in Range(core.candidates)}
       \cup UNION {OfCall(e) \cup OfAction(e.action) : e \in Range(core.buffer)}
       \cup If(Len(core.buffer) > 1, {"batch"})
       \cup If(core.buffer # <<>>, Features \cap {"cancel"})
       \cup If(core.head.phase \in {"awaiting", "validating"}, Features \cap {"timeout"})
       \cup If(core.head.phase = "validating", Features \cap {"recheck"})
       \cup If(writing, Features \cap {"refuse", "doubt", "atomic"})
       \cup If(writing /\ S!Targets \cap Swappable # {}, {"swap"})
       \cup If(outside > 0, {"outsider"})
       \cup If(ghost.crashes < MaxCrashes, {"crash"})

\* Always true.  They print each decision, and each set of features, the first time.
ASSUME TLCSet(1, {}) /\ TLCSet(2, {})

Note(register, word, found) ==
  \A f \in found \ TLCGet(register) :
    TLCSet(register, TLCGet(register) \cup {f}) /\ PrintT(<<word, f>>)

Census == Note(1, "reached", Decisions)
Meetings == Idle => Note(2, "met", {InPlay})

=============================================================================
