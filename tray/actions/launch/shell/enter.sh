# A pane's command. It becomes the user's shell, with the script $1 as that shell's first job.
# Only a job of the interactive shell itself can be suspended and brought back with `fg`.
here=${0%/*}
export CLAUDE_TRAY_JOB="$1"
case ${SHELL##*/} in
  bash) exec "$SHELL" --rcfile "$here/bashrc" -i ;;
  zsh)
    [ -z "${ZDOTDIR+set}" ] || export CLAUDE_TRAY_ZDOTDIR="$ZDOTDIR"
    export ZDOTDIR="$here/zsh"
    exec "$SHELL" -l -i ;;
  fish)
    exec "$SHELL" -l -i -C 'set -l job $CLAUDE_TRAY_JOB; set -e CLAUDE_TRAY_JOB
      status job-control full
      test -e $job; and /bin/sh $job
      status job-control interactive' ;;
esac
"${SHELL:-/bin/sh}" -l -i -c '/bin/sh "$CLAUDE_TRAY_JOB"'
unset CLAUDE_TRAY_JOB
exec "${SHELL:-/bin/sh}" -l
