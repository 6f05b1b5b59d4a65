# Turns lingering off again, if the file $1 says that claude-tray turned it on.
# A user who has turned it on since then has touched systemd's own file, and keeps it.
[ -e "$1" ] || exit 0
[ "/var/lib/systemd/linger/$(id -un)" -nt "$1" ] || loginctl --no-ask-password disable-linger || exit
rm "$1"
