"""Give a file's columns their roles in the trial table."""
