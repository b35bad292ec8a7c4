"""Where jobs run, and which code made their results."""
