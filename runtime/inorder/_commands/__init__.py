"""Shell commands as calls: real runs through the keeper, and early runs in the sandbox."""
