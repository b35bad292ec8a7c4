"""The parts of analyses/recency.py."""
