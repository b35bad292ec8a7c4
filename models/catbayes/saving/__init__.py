"""A fit's file, and the folder of results."""
