# For the shell $1, which has no hook: it runs the job $2 as a command, and is then started again.
"$1" -l -i -c "$2"
. "$CLAUDE_TRAY_HOOKS/leave.sh"
exec "$1" -l
