"""Fit models in cabinetry's own schema, to copy and edit."""
