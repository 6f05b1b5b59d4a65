# The --rcfile for a bash that stands in for a login shell, since a real one ignores --rcfile.
# It reads the files that a login shell would, and then adds the hook.
unset PROMPT_COMMAND
[ ! -r /etc/profile ] || . /etc/profile
if [ -r ~/.bash_profile ]; then . ~/.bash_profile
elif [ -r ~/.bash_login ]; then . ~/.bash_login
elif [ -r ~/.profile ]; then . ~/.profile
elif [ -r ~/.bashrc ]; then . ~/.bashrc
fi
PROMPT_COMMAND=${PROMPT_COMMAND-}$'\n''eval "${CLAUDE_TRAY_BASH-}"'
