"""Mutation testing of the core's decisions. Mutants exist only in this process's memory."""
