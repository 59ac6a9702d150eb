"""Run an agent's tool calls early and side by side, with serial results."""
