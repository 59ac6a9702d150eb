"""The parts of the LangGraph integration."""
