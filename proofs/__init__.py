"""Evidence that goes beyond model checking. docs/explanation/verification.md says what it shows."""
