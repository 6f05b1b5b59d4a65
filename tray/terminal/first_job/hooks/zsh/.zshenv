# The hook for zsh, which reads this file because enter.sh points ZDOTDIR here. It hands start-up
# back to the user's files, and schedules the job to run just before the first prompt.
if (( ${+CLAUDE_TRAY_ZDOTDIR} )); then ZDOTDIR=$CLAUDE_TRAY_ZDOTDIR; else unset ZDOTDIR; fi
[[ ! -r ${ZDOTDIR:-$HOME}/.zshenv ]] || source "${ZDOTDIR:-$HOME}/.zshenv"

if [[ -o interactive && -n ${CLAUDE_TRAY_JOB-} ]]; then
  _claude_job=$CLAUDE_TRAY_JOB
  zmodload zsh/sched
  sched +0 'source "$CLAUDE_TRAY_HOOKS/leave.sh"
    if [[ -e $_claude_job ]]; then /bin/sh "$_claude_job" <$TTY >$TTY 2>$TTY; fi'
elif [[ ! -o login && -n ${CLAUDE_TRAY_JOB-} ]]; then
  export ZDOTDIR=$CLAUDE_TRAY_HOOKS/zsh  # this zsh may only be starting the interactive one
fi
