"""This package decides when to notify the user, and what each notification says."""
