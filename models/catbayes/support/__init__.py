"""Plumbing that knows nothing about category learning."""
