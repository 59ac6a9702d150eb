------------------------------- MODULE Guards -------------------------------
(***************************************************************************)
(* The switches that mutants.py puts around each guard.  As written here   *)
(* they change nothing.  Guards.java overrides them.                       *)
(***************************************************************************)

IsOn(mutant) == FALSE

\* The guard's value.  The mutant would have given `instead'.
Kept(mutant, instead, value) == value

Negated(mutant, value) == value

=============================================================================
