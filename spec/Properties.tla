----------------------------- MODULE Properties -----------------------------
(***************************************************************************)
(* What the protocol promises.  Each property speaks of the world, of what *)
(* a run really read and wrote, and of what the agent is told.  None calls *)
(* a check of the controller, so none weakens when a check is broken.      *)
(***************************************************************************)
EXTENDS Types

\* The agent and the outside world see some serial run.  Init includes S!Init, so this gives S!Spec.
RefinesSerial == [][UNCHANGED visible \/ S!Next]_visible

\* The agent is about to be given the result of a candidate, whose sandbox is Box.
Reusing == Due("Answer") /\ Order.candidate # None
Box == driver.boxes[Order.candidate]

(***************************************************************************)
(* No false accept.  A reused result is one that the call, run in its      *)
(* turn, could have given, and the writes that go with it have landed.     *)
(* (A write of any other value would have emptied `views'.)  The caveats   *)
(* on the answer excuse just what they say.                                *)
(***************************************************************************)

Earlier(view, slack) ==
  LET reads == Tool[S!Call.tool].reads
  IN {Map([i \in DOMAIN view |-> i], LAMBDA i : view[i] - IF reads[i] = "clock" THEN by ELSE 0)
        : by \in 0..slack}

NoFalseAccept ==
  Reusing /\ ~("overlap" \in Order.caveats /\ outside > 0) =>
    LET slack == IF "lease" \in Order.caveats THEN Tool[S!Call.tool].lease ELSE 0
    IN /\ \E v \in S!Whole : \E u \in Earlier(v, slack) : Order.observation = Observation(u)
       /\ S!Landed = Writes(S!Call.tool) \ Range(Order.conflicts)

\* Snapshot.  All that a reused or resumed run read, but the clock, was current at its commit point.
CurrentIn(w) ==
  \A i \in DOMAIN Box.view :
    LET r == Tool[Box.tool].reads[i] IN r # "clock" => Box.view[i] = w[r]

HasReads == ~Tool[Box.tool].opaque /\ Range(Tool[Box.tool].reads) \ {"clock"} # {}

Snapshot ==
  (Due("Resume") \/ (Reusing /\ "by_value" \notin Order.caveats)) /\ HasReads =>
    ghost.moments # <<>> /\ CurrentIn(ghost.moments[1])

\* Less than Snapshot: the reads were current together at some moment of the validation.
Together == Reusing /\ HasReads => \E w \in Range(ghost.moments) : CurrentIn(w)

\* The writes that land in a step.
New == {effects'[i] : i \in Len(effects) + 1..Len(effects')}

\* Where the store can compare and swap: no promotion buries an outsider's change.
NoLostWrite ==
  [][journal.promotion => \A e \in New : world[e.resource] = ghost.replaces[e.resource]]_effects

\* Where it is atomic too: nobody sees a part of a call's writes, and no call ends with a part.
AllOrNothing == S!Landed \in {{}, S!Targets}
NeverPartial == \A a \in Range(answers) : a.outcome # "partial"

\* In-order commit.  Only the oldest unanswered call is answered, or has a write land.
InOrderCommit ==
  [][/\ \A e \in New : e.call = S!Current
     /\ answers' # answers /\ Due("Answer") => Order.call = S!Current]_<<answers, effects>>

(***************************************************************************)
(* No leak.  But for outsiders, the world changes only by a write of an    *)
(* approved call that has its turn.  A call that is denied, dropped or     *)
(* lost has changed nothing, and one that is cancelled changes nothing     *)
(* further, unless its promotion had begun.                                *)
(***************************************************************************)

NoLeak ==
  [][/\ world' # world /\ outside' = outside => New # {}
     /\ \A e \in New :
          /\ e.call \in S!Open
          /\ e.resource \in Writes(calls[e.call].tool)
          /\ calls[e.call].standing \in
               {"approved"} \cup IF journal.promotion THEN {"cancelled", "crashed"} ELSE {}
     /\ answers' # answers /\ answers'[S!Current].outcome \in {"denied", "dropped", "lost"} =>
          S!Landed = {}]_<<world, answers, effects>>

(***************************************************************************)
(* Effect once.  An irreversible effect starts only in its call's turn, at *)
(* most once.  If a crash hides how it went, the agent hears "unknown".    *)
(***************************************************************************)

Irreversible == {"counter", "server"}

EffectOnce ==
  [][/\ \A e \in New : e.resource \in Irreversible =>
          /\ S!Open # {} /\ e.call = S!Current /\ S!Call.standing # "held"
          /\ e \notin Range(effects)
     /\ answers' # answers /\ S!Call.standing = "crashed" /\ S!Landed \cap Irreversible # {} =>
          answers'[S!Current].outcome = "unknown"]_<<answers, effects>>

\* Recovery redoes no write that has landed, nor one over a value that it wasn't to replace.
NoBlindRedo ==
  [][~driver.up /\ driver'.todo # <<>> /\ driver'.todo[1].type = "Promote" =>
       \A r \in Range(driver'.todo[1].writes) :
         /\ [call |-> journal.call, resource |-> r] \notin Range(effects)
         /\ world[r] = ghost.replaces[r]]_(driver.up)

\* Use once.  An answer comes from a finished run that has answered no other call,
UseOnce == Reusing => Box.stage = "done"

\* and the head would choose the same if every observation were another.
BlindChoice ==
  Idle /\ Ready(core) /\ core.candidates # <<>> =>
    LET begin == [type |-> "Begin", call |-> First(core).id, now |-> world.clock]
        Choice(s) == LET m == Choose(Apply(s, begin)) IN <<m.state.head, m.out>>
        blind == [core EXCEPT !.candidates =
                    Map(@, LAMBDA c : [c EXCEPT !.record.observation = "?"])]
    IN Choice(core) = Choice(blind)

\* No guess published.  Every prediction behind a reused result has come true.
NoGuessPublished ==
  Reusing => \A g \in Box.guesses :
    g.call < S!Current /\ answers[g.call] = S!Ended("committed", g.observation, {})

\* A candidate does not start while an ancestor or an earlier call has yet to produce an operand.
WaitsForOperands ==
  Due("Launch") =>
    /\ Order.basis \subseteq Boxes({"done"})
    /\ \A i \in S!Open :
         (Box.call = None \/ i < Box.call) /\ calls[i].standing # "crashed" =>
           ~("server" \in Writes(calls[i].tool) \cap Range(Tool[Box.tool].reads))

\* An opaque read runs early only as a declared one, of a call that is approved like all before it,
\* none of which has declared a write.  It never runs on a candidate's writes.
OpaqueWaits ==
  /\ \A c \in Boxes({"running", "done"}) : LET box == driver.boxes[c] IN
       Tool[box.tool].opaque /\ box.view # <<>> =>
         "opaque" \in Tool[box.tool].declares /\ box.call # None /\ box.under = Nothing
  /\ Due("Launch") /\ "opaque" \in Tool[Box.tool].declares =>
       \A i \in S!Current..Box.call :
         /\ calls[i].standing = "approved"
         /\ Tool[calls[i].tool].declares \cap {"buffered", "irreversible"} = {}

\* The controller and the driver agree on what is going on, so no sandbox or intent is left behind.
InStep ==
  Idle => /\ \A stage \in {"waiting", "running", "done"} :
               Boxes({stage}) = Ids(core.candidates, LAMBDA c : c.stage = stage)
          /\ \A c \in Boxes({"waiting", "running", "done"}) :
               driver.boxes[c].call \in S!Open \cup {None}
          /\ (driver.real # NoRun) = (core.head.phase = "running")
          /\ (driver.probe.reads # <<>>) = (core.head.phase = "validating")
          /\ Landing = (core.head.phase = "promoting")
          /\ (journal # NoIntent) = core.head.journalled
          /\ LandingIs("failed") =>  \* A driver that cannot resume is not told to.
               \A c \in Range(Step(core, Failure(InDoubt, FALSE)).out) : c.type # "Resume"

(***************************************************************************)
(* Progress.  Every issued call is answered, provided that the driver      *)
(* keeps working, real runs end, and somebody decides on each held call.   *)
(* Nothing is asked of the drafter, of a candidate or of a probe.          *)
(***************************************************************************)

Duty ==
  \/ Obey \/ Begin \/ Timeout \/ Restart \/ Abandon
  \/ Land \/ ReportLanding \/ ReportClash \/ ReportFailure
  \/ RealRead \/ Intend \/ RealWrite \/ RealEnd
  \/ ApproveCall \/ DenyCall

FairSpec == Spec /\ WF_vars(Duty)

Progress == \A n \in 1..MaxCalls : Len(calls) >= n ~> Len(answers) >= n

(***************************************************************************)
(* TLC caches nothing under ENABLED, so with two candidates WF is too slow *)
(* to check.  This asks the same without it.  At any moment, all that is   *)
(* not a duty may stop for good, and a call left open is then a deadlock.  *)
(* With no deadlock, the protocol can go on while a call is open, and the  *)
(* fairness says only that it does.                                        *)
(***************************************************************************)

Hang ==
  /\ ~ghost.hung /\ ghost' = [ghost EXCEPT !.hung = TRUE]
  /\ UNCHANGED <<visible, version, journal, core, driver>>

HangingNext ==
  \/ ~ghost.hung /\ Next
  \/ Hang \/ Duty
  \/ S!Open = {} /\ UNCHANGED vars

HangingSpec == Init /\ [][HangingNext]_vars /\ ([]<><<TRUE>>_vars \/ []<>(S!Open = {}))

-----------------------------------------------------------------------------
(***************************************************************************)
(* When others choose calls too, all of the above still holds, and so do   *)
(* these.                                                                  *)
(***************************************************************************)

\* An irreversible effect has the agent's or the reviewer's word.  An unreviewed step only reads.
\* A macro's step never runs for real.
OnTheirWord ==
  /\ \A e \in Range(effects) : e.call # None =>
       /\ calls[e.call].chooser # "drafter"
       /\ e.resource \in Irreversible => calls[e.call].chooser \in {"agent", "reviewer"}
  /\ driver.real # NoRun => calls[driver.real.call].chooser # "macro"

\* A step that was chosen on the strength of the one before goes ahead only if that one committed
\* as expected.  Every step of a macro is such a step, back to its anchor, which is the agent's own.
Anchored ==
  \A i \in DOMAIN calls :
    (\/ i < S!Current /\ answers[i].outcome = "committed"
     \/ \E e \in Range(effects) : e.call = i) =>
       /\ calls[i].chooser = "macro" =>
            i \in ghost.tied /\ calls[i - 1].chooser \in {"agent", "macro"}
       /\ i \in ghost.tied => /\ answers[i - 1].outcome = "committed"
                              /\ ghost.expected[i - 1] \in {"", answers[i - 1].observation}

\* This one holds only with the modes off: the history is what the agent itself would have made.
OwnHistory ==
  \A i \in DOMAIN answers : answers[i].outcome = "committed" => calls[i].tool \in Wants(i)

=============================================================================
