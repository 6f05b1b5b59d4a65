# Undoes enter.sh and runs the job, just before the first prompt.
if status is-interactive; and set -q CLAUDE_TRAY_JOB
    function _claude_first_job --on-event fish_prompt
        functions -e _claude_first_job
        set -l job $CLAUDE_TRAY_JOB
        if test "$ZDOTDIR" = "$CLAUDE_TRAY_HOOKS/zsh"
            set -e ZDOTDIR
            set -q CLAUDE_TRAY_ZDOTDIR; and set -gx ZDOTDIR $CLAUDE_TRAY_ZDOTDIR
        end
        set -gx XDG_DATA_DIRS (string replace -- "$CLAUDE_TRAY_HOOKS:" "" "$XDG_DATA_DIRS")
        for name in PROMPT_COMMAND CLAUDE_TRAY_{JOB,HOOKS,ZDOTDIR,BASH}
            set -e $name
        end
        emit fish_prompt # for direnv and its like, which would otherwise come after the job
        status job-control full
        test -e $job; and /bin/sh $job
        status job-control interactive
    end
end
