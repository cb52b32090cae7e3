"""The event record, its readers, and event production with Pythia and Delphes."""
