"""Whole jobs, from the trials to a folder with a report."""
