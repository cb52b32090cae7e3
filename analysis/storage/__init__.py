"""The output folder and its cache."""
