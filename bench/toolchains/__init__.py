"""Which real toolchains are reused, and what that costs."""
