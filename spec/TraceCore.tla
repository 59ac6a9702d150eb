------------------------------ MODULE TraceCore ------------------------------
(***************************************************************************)
(* Logs of real executions, checked against the controller.  `inorder      *)
(* check-log --tlc' writes a log as the constant Runs and has TLC follow   *)
(* it: each event must be legal, and be followed by exactly the commands   *)
(* that Step gives.                                                        *)
(*                                                                         *)
(* TLC prints how far it came in each run, and the caller demands one such *)
(* line for every run.  So silence never passes for acceptance.            *)
(***************************************************************************)
EXTENDS Core, TLC

\* A sequence of [modes, steps], where a step is [event, commands].
CONSTANT Runs

\* `at' counts the steps of the run that were accepted.
VARIABLES run, at, state

Init == run \in DOMAIN Runs /\ at = 0 /\ state = InitialState(Runs[run].modes)

Halt(verdict) == PrintT(<<"verdict", run, at, verdict>>) /\ FALSE

Next ==
  IF at = Len(Runs[run].steps) THEN Halt("accepted")
  ELSE LET logged == Runs[run].steps[at + 1]
       IN IF ~Legal(state, logged.event) THEN Halt("illegal")
          ELSE \E m \in {Step(state, logged.event)} :
                 IF m.out # logged.commands THEN Halt("commands")
                 ELSE state' = m.state /\ at' = at + 1 /\ UNCHANGED run

=============================================================================
