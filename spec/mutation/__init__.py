"""Mutation testing of the guards of the controller and the driver in the specification."""
