"""From histograms to hypotheses, workspaces and the results of the tests."""
