"""Data only: options, states, units, errors, frames and records."""
