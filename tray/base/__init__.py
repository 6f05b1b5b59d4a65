"""This package holds the helpers that all others use: errors, text, files, locks, processes."""
