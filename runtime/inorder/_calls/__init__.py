"""The values that every layer of the runtime speaks in."""
