# The hook for fish. It undoes the variables that enter.sh set, and runs the job.
set -l job $CLAUDE_TRAY_JOB
if test "$ZDOTDIR" = "$CLAUDE_TRAY_HOOKS/zsh"
    set -e ZDOTDIR
    set -q CLAUDE_TRAY_ZDOTDIR; and set -gx ZDOTDIR $CLAUDE_TRAY_ZDOTDIR
end
set -gx XDG_DATA_DIRS (string replace -- "$CLAUDE_TRAY_HOOKS:" "" "$XDG_DATA_DIRS")
for name in PROMPT_COMMAND CLAUDE_TRAY_{JOB,HOOKS,ZDOTDIR,BASH,FISH}
    set -e $name
end

emit fish_prompt # lets tools such as direnv set their variables first
status job-control full
test -e $job; and /bin/sh $job
status job-control interactive
