"""Configuration, workflow, statistics, report and command line."""
