# For a bash that is no login shell. Its hook goes in last, so that ~/.bashrc cannot drop it.
unset PROMPT_COMMAND
[ ! -r ~/.bashrc ] || . ~/.bashrc
PROMPT_COMMAND=${PROMPT_COMMAND-}$'\n''eval "${CLAUDE_TRAY_BASH-}"'
