"""Compare and check fitted models."""
