# Undoes the variables that enter.sh set. Sourced by sh, bash and zsh.
if [ "${ZDOTDIR-}" = "$CLAUDE_TRAY_HOOKS/zsh" ]; then
  if [ -n "${CLAUDE_TRAY_ZDOTDIR+set}" ]; then ZDOTDIR=$CLAUDE_TRAY_ZDOTDIR; else unset ZDOTDIR; fi
fi
case ${XDG_DATA_DIRS-} in *"$CLAUDE_TRAY_HOOKS:"*)
  XDG_DATA_DIRS=${XDG_DATA_DIRS%%"$CLAUDE_TRAY_HOOKS:"*}${XDG_DATA_DIRS#*"$CLAUDE_TRAY_HOOKS:"}
esac
[ "${PROMPT_COMMAND-}" != 'eval "${CLAUDE_TRAY_BASH-}"' ] || unset PROMPT_COMMAND
unset CLAUDE_TRAY_JOB CLAUDE_TRAY_HOOKS CLAUDE_TRAY_ZDOTDIR CLAUDE_TRAY_BASH CLAUDE_TRAY_FISH
