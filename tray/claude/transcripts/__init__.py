"""Reading Claude Code's transcripts and its prompt history, in bounded memory."""
