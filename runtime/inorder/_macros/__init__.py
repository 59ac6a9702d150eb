"""Mining recurring sequences of calls, and finding them again. Nothing here runs a tool."""
