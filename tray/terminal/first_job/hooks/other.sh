# Usage: other.sh SHELL JOB_COMMAND
# Runs the job in a shell that has no hook, with -c, and then starts that shell again for the user.
"$1" -l -i -c "$2"
. "$CLAUDE_TRAY_HOOKS/leave.sh"
exec "$1" -l
