"""Pure array mathematics: cuts, features, frames, Wigner symbols and spin states."""
