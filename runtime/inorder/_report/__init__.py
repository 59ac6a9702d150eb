"""What an executor did, from its log: a summary for the terminal, and a timeline."""
