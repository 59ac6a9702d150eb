------------------------------- MODULE MCCore -------------------------------
(***************************************************************************)
(* The controller, offered every event of a finite alphabet in every       *)
(* state.  TLC writes out the whole graph, and proofs/link walks it beside *)
(* the Python core.  The alphabets are in proofs/link/alphabets.py.        *)
(*                                                                         *)
(* Identifiers only grow, so a finite alphabet gives a finite graph with   *)
(* no CONSTRAINT, which would drop edges from the dump in silence.         *)
(***************************************************************************)
EXTENDS Core

CONSTANTS Modes,    \* Who may choose calls besides the agent.
          Alphabet  \* A sequence of events.

\* `last' holds the event just taken, by its place in the alphabet, and its commands.
VARIABLES state, last

AtRest == [event |-> 0, out |-> <<>>]

Init == state = InitialState(Modes) /\ last = AtRest

Take ==
  /\ last = AtRest
  /\ \E i \in {j \in DOMAIN Alphabet : Legal(state, Alphabet[j])} :
       \E m \in {Step(state, Alphabet[i])} :
         state' = m.state /\ last' = [event |-> i, out |-> m.out]

\* Without this step, a state's successors would be found again for every way of reaching it.
Rest == last # AtRest /\ last' = AtRest /\ UNCHANGED state

Next == Take \/ Rest

=============================================================================
