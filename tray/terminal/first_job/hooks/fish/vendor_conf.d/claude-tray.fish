# For a fish that another shell has handed over to. Only --init-command comes after config.fish
# and can give the terminal to a job, so this one starts again with that.
if status is-interactive; and isatty stdout; and set -q CLAUDE_TRAY_JOB; and not set -q CLAUDE_TRAY_FISH
    set -gx CLAUDE_TRAY_FISH 1
    set -l fish (status fish-path)
    exec $fish (status is-login; and echo -l) -i -C 'source $CLAUDE_TRAY_HOOKS/first-prompt.fish'
end
