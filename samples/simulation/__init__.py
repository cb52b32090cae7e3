"""Event production with Pythia 8 and Delphes, one shard at a time."""
