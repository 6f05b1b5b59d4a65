"""This package reads Claude Code's transcripts and its prompt history, in bounded memory.

A transcript can be hundreds of megabytes, so most readers start from its end and parse only the
lines that contain a "needle": a byte string that every line of interest has. `jsonl` does that
search, and `events` interprets a single event. Each other module answers one kind of question.
"""
