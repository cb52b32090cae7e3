"""Hard processes from Pythia, thinned and written to a Les Houches file.

This package runs under the Python of the generator environment, as `python -m partons JOB`. That
has Pythia and NumPy but not hwwbell, which is why the imports here are relative.
"""
