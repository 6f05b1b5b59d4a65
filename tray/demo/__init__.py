"""This package holds the demo, and the stand-in for Claude Code that it and the tests run."""
