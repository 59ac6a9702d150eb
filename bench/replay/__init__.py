"""Agents' commands really executed, with the model replaced by its delays."""
