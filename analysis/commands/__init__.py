"""The work behind each command except `run`, and the file formats that the commands write."""
