# Restarts a fish that another shell has handed over to, with the hook as its --init-command (-C).
# Only that option runs after config.fish and can give the terminal to a job.
if status is-interactive; and isatty stdout; and set -q CLAUDE_TRAY_JOB; and not set -q CLAUDE_TRAY_FISH
    set -gx CLAUDE_TRAY_FISH 1
    set -l fish (status fish-path)
    exec $fish (status is-login; and echo -l) -i -C 'source $CLAUDE_TRAY_HOOKS/first-prompt.fish'
end
