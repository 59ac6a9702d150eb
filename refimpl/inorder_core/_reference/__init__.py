"""The reference executor: one thread, no timers, and every interleaving up to the embedder."""
