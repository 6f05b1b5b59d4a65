# Job control is off while start-up files run, so the job waits for the first prompt.
_claude_job=$CLAUDE_TRAY_JOB
. "$CLAUDE_TRAY_HOOKS/leave.sh"

# Start-up files build on PROMPT_COMMAND, so our part gives way to one that keeps the exit status.
_claude_done() { return $?; }
if [ -n "${PROMPT_COMMAND-}" ]; then
  _claude_hook='eval "${CLAUDE_TRAY_BASH-}"'
  PROMPT_COMMAND=${PROMPT_COMMAND//"$_claude_hook"/_claude_done}
  export -n PROMPT_COMMAND
fi
[ ! -e "$_claude_job" ] || /bin/sh "$_claude_job"
unset _claude_job _claude_hook
