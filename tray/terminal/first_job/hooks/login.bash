# bash ignores --rcfile in a login shell, so this reads what a login shell would.
unset PROMPT_COMMAND
[ ! -r /etc/profile ] || . /etc/profile
if [ -r ~/.bash_profile ]; then . ~/.bash_profile
elif [ -r ~/.bash_login ]; then . ~/.bash_login
elif [ -r ~/.profile ]; then . ~/.profile
elif [ -r ~/.bashrc ]; then . ~/.bashrc
fi
PROMPT_COMMAND=${PROMPT_COMMAND-}$'\n''eval "${CLAUDE_TRAY_BASH-}"'
