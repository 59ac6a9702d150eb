"""Evidence that goes beyond model checking. docs/verification.md says what it shows."""
