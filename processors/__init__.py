"""The Coffea processors, and how they run on Dask."""
