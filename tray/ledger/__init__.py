"""The record of every session, from which it can be resumed. See docs/resuming.md."""
