"""From a file's bytes to its tables. `readers.read_parts` is the way in."""
