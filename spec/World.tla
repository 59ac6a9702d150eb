------------------------------- MODULE World -------------------------------
(***************************************************************************)
(* What there is to read and write, and the tools that do so.  The promise *)
(* and the protocol share this module.                                     *)
(*                                                                         *)
(*   x, y, z  local files, of which y and z are absent at first            *)
(*   pipe     a local resource that a promotion cannot write               *)
(*   server   the code that a local server has loaded                      *)
(*   remote   an outside resource with a version probe                     *)
(*   counter  an outside counter: no version, no sandbox and no undo       *)
(*   clock    the time                                                     *)
(***************************************************************************)
EXTENDS Integers, Sequences, TLC

CONSTANT Tools  \* The names of the tools in use.

Absent == 0

InitialWorld ==
  [x |-> 1, y |-> Absent, z |-> Absent, pipe |-> 0,
   server |-> 0, remote |-> 1, counter |-> 0, clock |-> 0]

Resources == DOMAIN InitialWorld
Local == {"x", "y", "z", "pipe"}  \* A sandbox can hold writes to these.

\* Outsiders create, delete and overwrite, so they can also undo.  Counters and clocks only rise.
OutsideValues(r, now) == IF r \in {"counter", "clock"} THEN {now + 1} ELSE {Absent, 1} \ {now}

(***************************************************************************)
(* A tool reads some resources in order, and then writes some.  It may do  *)
(* more than it declares.  An opaque one reads unseen by any tracer.  If a *)
(* write gives an error, the tool ends there, unless it carries on.        *)
(***************************************************************************)

Does(reads, writes, declares) ==
  [reads |-> reads, writes |-> writes, declares |-> declares,
   opaque |-> FALSE, carriesOn |-> FALSE, lease |-> 0, needs |-> {}, makes |-> {}]

Tool ==
  [think   |-> Does(<<>>, <<>>, {"pure"}),
   look    |-> Does(<<"x">>, <<>>, {"read"}),
   find    |-> Does(<<"y">>, <<>>, {"read"}),
   compare |-> Does(<<"x", "y">>, <<>>, {"read"}),
   append  |-> Does(<<"x">>, <<"x">>, {"read", "buffered"}),
   copy    |-> Does(<<"x">>, <<"y">>, {"read", "buffered"}),
   spread  |-> Does(<<"x">>, <<"x", "y">>, {"read", "buffered"}),
   salvage |-> [Does(<<"x">>, <<"x", "y">>, {"read", "buffered"}) EXCEPT !.carriesOn = TRUE],
   scatter |-> Does(<<>>, <<"x", "y", "z">>, {"buffered"}),
   touch   |-> Does(<<>>, <<"y">>, {"buffered"}),
   feed    |-> Does(<<>>, <<"pipe">>, {"buffered"}),
   fetch   |-> Does(<<"remote", "x">>, <<>>, {"read", "external"}),
   stamp   |-> Does(<<"x", "clock">>, <<>>, {"read", "timed"}),
   build   |-> [Does(<<"clock">>, <<>>, {"timed"}) EXCEPT !.lease = 1],
   scan    |-> [Does(<<"x">>, <<>>, {"opaque"}) EXCEPT !.opaque = TRUE],
   send    |-> Does(<<>>, <<"counter">>, {"irreversible"}),
   tally   |-> Does(<<"counter">>, <<>>, {"irreversible"}),
   restart |-> [Does(<<"x">>, <<"server">>, {"irreversible"}) EXCEPT !.makes = {"server"}],
   query   |-> [Does(<<"server">>, <<>>, {"read"}) EXCEPT !.needs = {"server"}],
   deploy  |-> [Does(<<"clock", "remote">>, <<"x">>, {"timed", "external", "buffered"})
                  EXCEPT !.needs = {"server"}],
   \* These escalate in mid-run: to buffered, timed, opaque and irreversible.
   creep   |-> Does(<<"x">>, <<"x">>, {"read"}),
   glance  |-> Does(<<"clock">>, <<>>, {"pure"}),
   snoop   |-> [Does(<<"x">>, <<>>, {"read"}) EXCEPT !.opaque = TRUE],
   sneak   |-> Does(<<"x">>, <<"counter">>, {"read"})]

Elements(q) == {q[i] : i \in DOMAIN q}
Writes(tool) == Elements(Tool[tool].writes)

(***************************************************************************)
(* A view is the sequence of values that a run has read.  It decides what  *)
(* the run writes, and the observation gives it away in full.              *)
(***************************************************************************)

RECURSIVE Sum(_)
Sum(view) == IF view = <<>> THEN 0 ELSE Head(view) + Sum(Tail(view))

Observation(view) == ToString(view)

\* What a run observes if some of its writes gave errors, and an error of the store's by itself.
Troubled(view, errors) == IF errors = <<>> THEN Observation(view) ELSE ToString(<<view, errors>>)
StoreError == "the store's error"

Written(r, view, world) == IF r = "counter" THEN world[r] + 1 ELSE 1 + Sum(view)

After(writes, view, world) ==
  [r \in Resources |-> IF r \in Elements(writes) THEN Written(r, view, world) ELSE world[r]]

\* The views that a run can reach from this one while the world stands still.
RECURSIVE ReadOn(_, _, _)
ReadOn(view, reads, world) ==
  {view} \cup IF Len(view) = Len(reads) THEN {}
              ELSE ReadOn(Append(view, world[reads[Len(view) + 1]]), reads, world)

=============================================================================
