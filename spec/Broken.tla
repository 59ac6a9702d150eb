------------------------------- MODULE Broken -------------------------------
(***************************************************************************)
(* Ways to get it wrong.  A model puts one of these in place of a          *)
(* definition of Core or Protocol, which therefore hold no switch for any  *)
(* fault, and TLC must then refute the property that the manifest names.   *)
(***************************************************************************)
EXTENDS Properties

\* Each check removed in turn.
AnyAction(e, c) == c.call \in {None, e.id}
AnyVersion(c, read, now) == TRUE
AnyAge(c, since) == TRUE
AnyRecord(c) == TRUE
AnyEffect(e, c) == TRUE

Unchanged(read, now) == read.source = None /\ now = read.version
Bound(c, read, now) == Binding(read.source, read.resource, now) \in c.bound

IgnoreAbsences(c, read, now) ==
  read.kind = "absence" \/ Unchanged(read, now) \/ Bound(c, read, now)

\* A read of an ancestor's write is taken on trust,
IgnoreLineage(c, read, now) == read.source # None \/ Unchanged(read, now)

\* or once that ancestor is promoted,
TrustPromotion(c, read, now) == Unchanged(read, now) \/ \E b \in c.bound : b.source = read.source

\* or by the version that a look after the write finds.
StatAfterwards == Map(Attempt, VersionOf)

\* Values in place of versions, without saying so.
ValueOf(r) == world[r]

\* The answer does not say that a probe compared values.
KindsOnly(c, head) ==
  IF \E r \in Range(c.record.reads) : r.kind = "value" THEN {"by_value"} ELSE {}

\* An error is an observation like any other, wherever it came from.
AnyError(c) == FALSE

\* After the store's error, a new version is taken for the write's own, and the old for a clash.
GuessTheFate(resumable) ==
  Tell(IF InDoubt THEN [type |-> "Installed", call |-> journal.call, versions |-> StatAfterwards]
       ELSE [type |-> "Clash", call |-> journal.call], NextLanding)

\* A write that gave an error is taken not to have landed.
NoDoubt == FALSE

\* The journal still holds a promotion that has been given up.
NoSeal(m) == m

\* Recovery takes a target that has the intended value for one that it wrote.
UnequalValues ==
  SelectSeq(journal.writes, LAMBDA w : ~Changed(w.resource) \/ world[w.resource] # w.value)

\* After any outside write, the driver reports a clash for the later writes of a promotion.
AnyExcuse == outside > 0 /\ core.head.at > 0

\* AOSpec's rule: anything may run early, and is reused if the file system's hash is the same.
NoBarrier(c) == FALSE
RootHash(r) == <<world.x, world.y>>

\* A constraint that leaves only candidates of calls behind the first.
BehindTheHead == \A c \in Boxes({"waiting"}) : driver.boxes[c].call > 1

\* Only a declaration makes a barrier, whatever a run is seen to do.
TrustDeclarations(c) == "irreversible" \in c.action.effects

\* After a crash, every journalled write is made again,
AlwaysRedo(target) == TRUE

\* or the interrupted call is simply run again.
RunAgain(m, e) ==
  LET entry == [id |-> e.call, action |-> ActionOf(calls[e.call].tool), standing |-> "approved",
                chooser |-> "agent", expects |-> ""]
  IN Run([m EXCEPT !.state.buffer = <<entry>>, !.state.last_call = e.call])

\* A constraint that leads to the worst of that: the crash comes after the effect.
CrashAfterEffect == ghost.crashes > 0 => effects # <<>>

\* A real run changes things with no intent in the journal.
NoJournal(m) == m

\* The head starts before anybody has approved it.
IgnoreApproval(s) == s.buffer # <<>> /\ s.head.phase = "idle"

\* A candidate stays available after it has answered a call.
KeepCandidates(m, gone) == m

Eligible(s, c) == c.stage # "waiting" /\ c.id <= s.head.horizon /\ ActionCheck(First(s), c)

\* The head passes over a result that it does not like.
Picky(s, c) == Eligible(s, c) /\ c.guess = NoGuess /\ c.record.observation # Observation(<<1>>)

\* A prediction binds the candidate that was made on it, but not that one's descendants.
OwnGuessOnly(s, c) == Eligible(s, c) /\ c.guess = NoGuess

\* A step ends before the head has chosen.
Unsettled(s, e) == Apply(s, e)

\* The head is not told that the candidate which it waits for has finished, or has gone.
KeepWaiting(m) == m

\* A candidate starts while an operand is in flight.
LaunchAtOnce(s, c) == TRUE

\* Whoever chose a call may run it for real.
AnyoneMayRun(e) == TRUE

\* A macro's step needs no anchor.
NoAnchor(s, chooser) == chooser \in s.modes \cup {"agent"}

\* A step goes ahead although the one before it did not go as expected.
NeverDrop(m, call, standing) ==
  [m EXCEPT !.state.buffer = Map(@, LAMBDA e :
     IF e.id = call /\ standing # "dropped" THEN [e EXCEPT !.standing = standing] ELSE e)]

\* The modes need not be switched on.
AnyChooser(s, chooser) == TRUE

=============================================================================
