"""The learned models: the cDDPM, the boosted trees and the likelihood-ratio score."""
