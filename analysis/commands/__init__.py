"""One file for each command but `run`."""
