# Hands start-up back to the user's own files, and runs the job just before the first prompt.
_claude_job=$CLAUDE_TRAY_JOB
if (( ${+CLAUDE_TRAY_ZDOTDIR} )); then ZDOTDIR=$CLAUDE_TRAY_ZDOTDIR; else unset ZDOTDIR; fi
unset CLAUDE_TRAY_JOB CLAUDE_TRAY_ZDOTDIR
[[ ! -r ${ZDOTDIR:-$HOME}/.zshenv ]] || source "${ZDOTDIR:-$HOME}/.zshenv"

zmodload zsh/sched
sched +0 'if [[ -e $_claude_job ]]; then /bin/sh "$_claude_job" <$TTY >$TTY 2>$TTY; fi'
