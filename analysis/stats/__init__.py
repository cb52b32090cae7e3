"""The statistical model, its one fitter, and what is inferred with it."""
