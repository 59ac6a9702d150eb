------------------------------- MODULE Types -------------------------------
(***************************************************************************)
(* The shape of every variable of Protocol.tla.                            *)
(***************************************************************************)
EXTENDS Protocol

CallId      == 0..MaxCalls       \* Each includes None.
CandidateId == 0..MaxCandidates
Value       == Nat
Version     == Nat
Chooser     == {"agent", "macro", "drafter", "reviewer"}
Effects     == SUBSET {"pure", "read", "buffered", "external", "opaque", "timed", "irreversible"}

Partial(f, values) == \A r \in DOMAIN f : r \in Resources /\ f[r] \in values
All(q, P(_)) == \A i \in DOMAIN q : P(q[i])

ActionType ==
  [key: STRING, effects: Effects, lease: Nat, needs: SUBSET Resources, makes: SUBSET Resources]

ReadType ==
  [resource: Resources, version: Version, source: CandidateId,
   kind: {"content", "absence", "outside", "loaded", "value"}]

GuessType == [call: CallId, observation: STRING]

Bindings == SUBSET [source: CandidateId, resource: Resources, version: Version]

CoreType ==
  [modes: SUBSET Chooser, last_call: CallId, last_candidate: CandidateId,
   buffer:
     Seq([id: CallId, action: ActionType, chooser: Chooser, expects: STRING,
          standing: {"held", "approved", "denied", "cancelled", "dropped"}]),
   candidates:
     Seq([id: CandidateId, action: ActionType, call: CallId, basis: SUBSET CandidateId,
          guess: GuessType, effects: Effects, stage: {"waiting", "running", "done"},
          bound: Bindings,
          record: [observation: STRING, reads: Seq(ReadType), writes: Seq(Resources),
                   stranded: Seq(Resources), complete: BOOLEAN, ended: BOOLEAN, intact: BOOLEAN,
                   started: Nat, failed: BOOLEAN]]),
   head:  \* The phase "choosing" never outlasts a step.
     [phase: {"idle", "awaiting", "validating", "promoting", "running"}, since: Nat,
      horizon: CandidateId, candidate: CandidateId, at: Nat, journalled: BOOLEAN,
      writes: Seq(Resources), installed: Bindings, conflicts: Seq(Resources),
      by_value: BOOLEAN, atomic: BOOLEAN]]

IsCommand(c) ==
  CASE c.type = "Launch" -> c.candidate \in CandidateId /\ c.basis \subseteq CandidateId
    [] c.type = "Squash" -> c.candidate \in CandidateId /\ c.resource \in STRING
    [] c.type = "Promote" -> c.candidate \in CandidateId /\ c.writes \in Seq(Resources)
    [] c.type \in {"Await", "Probe"} -> c.candidate \in CandidateId
    [] c.type \in {"Journal", "Resume"} -> c.call \in CallId /\ c.candidate \in CandidateId
    [] c.type \in {"Run", "Stop", "Clear"} -> c.call \in CallId
    [] c.type = "Answer" ->
         c \in [type: STRING, call: CallId, outcome: S!Outcomes, observation: STRING,
                candidate: CandidateId, caveats: SUBSET {"lease", "by_value", "overlap"},
                conflicts: Seq(Resources)]

IsBox(b) ==
  \/ b.stage \in {"gone", "used"}
  \/ /\ b.stage \in {"waiting", "running", "done"}
     /\ b.tool \in Tools /\ b.call \in CallId /\ b.shown \in Effects /\ b.started \in Nat
     /\ Partial(b.under, [source: CandidateId, value: Value])
     /\ b.view \in Seq(Value) /\ b.reads \in Seq(ReadType) /\ b.wrote \in Nat
     /\ b.guesses \subseteq GuessType

IsDriver(d) ==
  /\ d.up \in BOOLEAN
  /\ All(d.todo, IsCommand)
  /\ All(d.boxes, IsBox)
  /\ d.probe.candidate \in CandidateId /\ d.probe.reads \in Seq(ReadType)
  /\ Partial(d.probe.found, Version)
  /\ d.landing \in [writes: Seq(Resources), installed: Seq(Version),
                    stage: {"due", "landed", "failed", "refused", "in doubt"}]
  /\ \/ d.real = NoRun
     \/ d.real \in [call: CallId, tool: Tools, view: Seq(Value), wrote: Nat, stopped: BOOLEAN,
                    announced: BOOLEAN, errors: Seq(Resources), last: Seq(Resources)]

TypeOK ==
  /\ world \in [Resources -> Value]
  /\ outside \in 0..MaxOutside
  /\ calls \in Seq([tool: Tools, chooser: Chooser,
                    standing: {"held", "approved", "denied", "cancelled", "crashed"}])
  /\ answers \in Seq([outcome: S!Outcomes, observation: STRING, conflicts: SUBSET Resources])
  /\ effects \in Seq([call: CallId, resource: Resources])
  /\ views \subseteq Seq(Value)
  /\ trouble \in [changed: SUBSET Resources, failed: SUBSET Resources]
  /\ version \in [Resources \ ByValue -> Version]
  /\ journal \in [call: CallId, promotion: BOOLEAN,
                  writes: Seq([resource: Resources, value: Value, before: Version])]
  /\ core \in CoreType
  /\ IsDriver(driver)
  /\ ghost.moments \in Seq([Resources -> Value]) /\ Partial(ghost.replaces, Value)
  /\ ghost.expected \in Seq(STRING) /\ ghost.tied \subseteq CallId
  /\ ghost.hung \in BOOLEAN /\ ghost.crashes \in 0..MaxCrashes

=============================================================================
