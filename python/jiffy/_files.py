"""Saving and loading arrays."""
