------------------------------- MODULE Serial -------------------------------
(***************************************************************************)
(* The promise.  The agent issues calls, and they run one at a time, in    *)
(* order.  A call's accesses fall after its approval and the previous      *)
(* answer, and before its own answer.  Outsiders act between any two.      *)
(*                                                                         *)
(* Nobody can see when a call reads.  So instead of choosing the moments,  *)
(* `views' holds everything that the current call may have read so far.    *)
(***************************************************************************)
EXTENDS World

CONSTANT Modes  \* Who may choose a call besides the agent.  By default, nobody.

VARIABLES world,    \* The value of each resource.
          outside,  \* How many times outsiders have acted.
          calls,    \* The calls issued: [tool, chooser, standing].
          answers,  \* Their answers: [outcome, observation, conflicts].
          effects,  \* Their writes, as they landed: [call, resource].
          views

vars == <<world, outside, calls, answers, effects, views>>

Current == Len(answers) + 1
Call    == calls[Current]
Open    == Current..Len(calls)
Landed  == {e.resource : e \in {f \in Elements(effects) : f.call = Current}}
Whole   == {v \in views : Len(v) = Len(Tool[Call.tool].reads)}

\* After any step, the current call may start if it is approved, and may read on.
MayRead(kept) ==
  LET start == IF (Call.standing = "approved" /\ Landed = {})' THEN {<<>>} ELSE {}
  IN views' = IF Open' = {} THEN {}
              ELSE UNION {ReadOn(v, Tool[Call'.tool].reads, world') : v \in kept \cup start}

Ended(outcome, observation, conflicts) ==
  [outcome |-> outcome, observation |-> observation, conflicts |-> conflicts]

\* Every way in which the current call may end now.
Endings ==
  LET If(condition, outcome) == IF condition THEN {Ended(outcome, "", {})} ELSE {}
      missing == Writes(Call.tool) \ Landed
      crashed == Call.standing = "crashed"
      unwanted == Call.chooser # "agent" /\ Landed = {}
      observations == {Observation(v) : v \in Whole}
      \* Writes give way only to an outsider's, or when a crash hides whether they landed.
      givenWay == {n \in SUBSET Writes(Call.tool) :
                     n # {} /\ missing \subseteq n /\ (crashed \/ outside > 0)}
  IN {Ended("committed", o, {}) : o \in IF missing = {} THEN observations ELSE {}}
       \cup {Ended("partial", o, n) : o \in IF crashed THEN {""} ELSE observations, n \in givenWay}
       \cup If(Call.standing = "denied", "denied")
       \cup If(Call.standing = "cancelled" \/ unwanted, "cancelled")
       \cup If(unwanted, "dropped")
       \cup If(crashed /\ Landed = {}, "lost")
       \cup If(crashed /\ missing = {}, "recovered")
       \cup If(crashed, "unknown")

Init == world = InitialWorld /\ outside = 0
          /\ calls = <<>> /\ answers = <<>> /\ effects = <<>> /\ views = {}

Outside ==
  /\ outside' = outside + 1 /\ UNCHANGED <<calls, answers, effects>>
  /\ \E r \in Resources : \E v \in OutsideValues(r, world[r]) : world' = [world EXCEPT ![r] = v]
  /\ MayRead(views)

Issue ==
  \E t \in Tools, who \in Modes \cup {"agent"}, s \in {"held", "approved"} :
    calls' = Append(calls, [tool |-> t, chooser |-> who, standing |-> s])

Decide ==
  \E i \in Open, s \in {"approved", "denied", "cancelled"} :
    /\ calls[i].standing = "held" \/ (calls[i].standing = "approved" /\ s = "cancelled")
    /\ calls' = [calls EXCEPT ![i].standing = s]

Crash ==
  calls' = [i \in DOMAIN calls |->
              IF i \in Open THEN [calls[i] EXCEPT !.standing = "crashed"] ELSE calls[i]]

Write ==
  /\ Open # {} /\ UNCHANGED <<outside, calls, answers>>
  /\ \E r \in Writes(Call.tool) \ Landed, v \in Whole :
       /\ world' = [world EXCEPT ![r] = Written(r, v, world)]
       /\ effects' = Append(effects, [call |-> Current, resource |-> r])
       /\ MayRead({u \in Whole : Written(r, u, world) = world'[r]})

Answer ==
  /\ Open # {} /\ UNCHANGED <<world, outside, calls, effects>>
  /\ \E ending \in Endings : answers' = Append(answers, ending)
  /\ MayRead({})

Next ==
  \/ Outside \/ Write \/ Answer
  \/ UNCHANGED <<world, outside, answers, effects>> /\ (Issue \/ Decide \/ Crash) /\ MayRead(views)

Spec == Init /\ [][Next]_vars

=============================================================================
