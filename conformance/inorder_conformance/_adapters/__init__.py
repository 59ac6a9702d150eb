"""Adapters. Only these modules may import an executor."""
