# The --rcfile for a bash that is not a login shell. It reads ~/.bashrc, and adds the hook last, so
# that ~/.bashrc cannot drop it.
unset PROMPT_COMMAND
[ ! -r ~/.bashrc ] || . ~/.bashrc
PROMPT_COMMAND=${PROMPT_COMMAND-}$'\n''eval "${CLAUDE_TRAY_BASH-}"'
