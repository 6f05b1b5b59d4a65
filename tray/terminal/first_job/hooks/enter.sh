# Usage: enter.sh JOB COMMAND...
# Runs COMMAND, so that the interactive shell that it leads to runs the script JOB as its first job.
# Only a job of that shell itself can be suspended and brought back with `fg`.
export CLAUDE_TRAY_JOB="$1" CLAUDE_TRAY_HOOKS="${0%/*}"
shift

# Start-up files may hand over to another shell, so each kind is given a way to find its hook:
# ZDOTDIR for zsh, XDG_DATA_DIRS for fish, and PROMPT_COMMAND for bash.
[ -z "${ZDOTDIR+set}" ] || export CLAUDE_TRAY_ZDOTDIR="$ZDOTDIR"
export ZDOTDIR="$CLAUDE_TRAY_HOOKS/zsh"
export XDG_DATA_DIRS="$CLAUDE_TRAY_HOOKS:${XDG_DATA_DIRS:-/usr/local/share:/usr/share}"
export CLAUDE_TRAY_BASH='. "$CLAUDE_TRAY_HOOKS/first-prompt.bash"'
export PROMPT_COMMAND='eval "${CLAUDE_TRAY_BASH-}"'
exec "$@"
