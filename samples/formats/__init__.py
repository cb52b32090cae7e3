"""One module per file format. Each turns a batch of entries into the one event record."""
