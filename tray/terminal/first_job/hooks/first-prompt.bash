# The hook for bash, which runs the job from PROMPT_COMMAND. The job has to wait for the first
# prompt, because job control is off while start-up files run.
_claude_job=$CLAUDE_TRAY_JOB
. "$CLAUDE_TRAY_HOOKS/leave.sh"

# Start-up files may have added to PROMPT_COMMAND. So the hook is not cut out of it, but replaced
# with a function that does nothing and keeps the exit status.
_claude_done() { return $?; }
if [ -n "${PROMPT_COMMAND-}" ]; then
  _claude_hook='eval "${CLAUDE_TRAY_BASH-}"'
  PROMPT_COMMAND=${PROMPT_COMMAND//"$_claude_hook"/_claude_done}
  export -n PROMPT_COMMAND
fi
[ ! -e "$_claude_job" ] || /bin/sh "$_claude_job"
unset _claude_job _claude_hook
