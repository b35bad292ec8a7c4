"""The parts of analyses/standard_models.py."""
