"""The parts of analyses/capacity.py."""
