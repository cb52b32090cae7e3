"""From event files to histograms: select, normalise, reconstruct, tune the score, fill."""
