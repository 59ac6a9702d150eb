"""Guessing the next calls, and choosing which guesses are worth running."""
