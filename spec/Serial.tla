------------------------------- MODULE Serial -------------------------------
(***************************************************************************)
(* The promise.  The agent issues calls, and they run one at a time, in    *)
(* order.  A call's accesses fall after its approval and the previous      *)
(* answer, and before its own answer.  Outsiders act between any two, and  *)
(* the store may give an error for a write, whether or not it made it.     *)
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
          views,
          trouble   \* The current call's targets that outsiders `changed', and those that `failed'.

vars == <<world, outside, calls, answers, effects, views, trouble>>

Current == Len(answers) + 1
Call    == calls[Current]
Open    == Current..Len(calls)
Targets == IF Open = {} THEN {} ELSE Writes(Call.tool)
Landed  == {e.resource : e \in {f \in Elements(effects) : f.call = Current}}
Missing == Targets \ Landed
Whole   == {v \in views : Len(v) = Len(Tool[Call.tool].reads)}
Calm    == [changed |-> {}, failed |-> {}]

InOrder(targets) == SelectSeq(Tool[Call.tool].writes, LAMBDA r : r \in targets)

\* After any step, the current call may start if it is approved, and may read on.
MayRead(kept) ==
  LET start == IF (Call.standing = "approved" /\ Landed = {})' THEN {<<>>} ELSE {}
  IN views' = IF Open' = {} THEN {}
              ELSE UNION {ReadOn(v, Tool[Call'.tool].reads, world') : v \in kept \cup start}

-----------------------------------------------------------------------------
(***************************************************************************)
(* How the current call may end.                                           *)
(***************************************************************************)

Ended(outcome, observation, conflicts) ==
  [outcome |-> outcome, observation |-> observation, conflicts |-> conflicts]

Outcomes ==
  {"committed", "partial", "denied", "cancelled", "dropped", "lost", "recovered", "unknown"}

Crashed == Call.standing = "crashed"

\* These targets, and those that the tool writes after one of them.
Onwards(targets) ==
  LET writes == Tool[Call.tool].writes
  IN {writes[i] : i \in {j \in DOMAIN writes : \E k \in 1..j : writes[k] \in targets}}

\* Just those writes have landed that a run makes if it is given errors for these.
Met(errors) ==
  \/ errors = Targets /\ Landed \in {{}, Targets}  \* They were one transaction.
  \/ Missing \subseteq errors /\ (errors = {} \/ Tool[Call.tool].carriesOn)
  \/ \E r \in errors : /\ errors = {r} /\ ~Tool[Call.tool].carriesOn
                       /\ Missing \cup errors = Onwards(errors)

Commits ==
  {Troubled(v, InOrder(errors)) : v \in Whole, errors \in {e \in SUBSET trouble.failed : Met(e)}}

(***************************************************************************)
(* An answer that falls short names every missing write, and each write    *)
(* that it names has a reason of its own: an outsider changed that very    *)
(* target, a crash hid that it had landed, or the store gave an error for  *)
(* it or for one before it, and the agent is told that error.              *)
(***************************************************************************)

FallsShort(a) ==
  /\ a.conflicts # {} /\ Missing \subseteq a.conflicts
  /\ \A r \in a.conflicts :
       \/ r \in trouble.changed
       \/ r \in Landed /\ Crashed
       \/ r \in Onwards(trouble.failed) /\ a.observation = StoreError
  /\ IF a.observation = StoreError THEN trouble.failed # {}
     ELSE a.observation \in IF Crashed THEN {""} ELSE {Observation(v) : v \in Whole}

MayEnd(a) ==
  LET bare == a.observation = "" /\ a.conflicts = {}
      unwanted == Call.chooser # "agent" /\ Landed = {}
      told == a.observation = StoreError /\ trouble.failed # {}
  IN CASE a.outcome = "committed" -> a.observation \in Commits /\ a.conflicts = {}
       [] a.outcome = "partial"   -> FallsShort(a) /\ (Crashed \/ a.conflicts = Missing)
       [] a.outcome = "denied"    -> bare /\ Call.standing = "denied"
       [] a.outcome = "cancelled" -> bare /\ (Call.standing = "cancelled" \/ unwanted)
       [] a.outcome = "lost"      -> bare /\ Crashed /\ Landed = {}
       [] a.outcome = "recovered" -> bare /\ Crashed /\ Missing = {}
       [] a.outcome = "unknown"   -> (bare /\ Crashed) \/ (FallsShort(a) /\ (Crashed \/ told))
       [] a.outcome = "dropped"   ->
            \/ bare /\ unwanted
            \/ /\ Crashed /\ Landed = {} /\ a.conflicts = Targets
               /\ told \/ (a.observation = "" /\ trouble.changed # {})

-----------------------------------------------------------------------------

Init == /\ world = InitialWorld /\ outside = 0 /\ trouble = Calm
        /\ calls = <<>> /\ answers = <<>> /\ effects = <<>> /\ views = {}

Change(r) ==
  /\ outside' = outside + 1 /\ UNCHANGED <<calls, answers, effects>>
  /\ \E v \in OutsideValues(r, world[r]) : world' = [world EXCEPT ![r] = v]
  /\ trouble' = [trouble EXCEPT !.changed = @ \cup ({r} \cap Targets)]
  /\ MayRead(views)

Outside == \E r \in Resources : Change(r)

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

\* Some writes land.  None lands twice.
Write ==
  /\ UNCHANGED <<outside, calls, answers, trouble>>
  /\ \E targets \in SUBSET Missing \ {{}} : \E v \in Whole :
       LET writes == InOrder(targets)
           Effect(i) == [call |-> Current, resource |-> writes[i]]
       IN /\ world' = After(writes, v, world)
          /\ effects' = effects \o [i \in DOMAIN writes |-> Effect(i)]
          /\ MayRead({u \in Whole : After(writes, u, world) = world'})

Fail ==
  /\ UNCHANGED <<world, outside, calls, answers, effects, views>>
  /\ \E targets \in SUBSET Targets : trouble' = [trouble EXCEPT !.failed = @ \cup targets]

\* One answer is added.  So written, TLC can check a step of this action but not generate one.
Answer ==
  /\ Open # {} /\ UNCHANGED <<world, outside, calls, effects>> /\ trouble' = Calm
  /\ Len(answers') = Current /\ SubSeq(answers', 1, Len(answers)) = answers
  /\ MayEnd(answers'[Current])
  /\ MayRead({})

Steer ==
  /\ UNCHANGED <<world, outside, answers, effects, trouble>>
  /\ Issue \/ Decide \/ Crash
  /\ MayRead(views)

Next == Steer \/ Answer \/ Write \/ Outside \/ Fail

Spec == Init /\ [][Next]_vars

=============================================================================
