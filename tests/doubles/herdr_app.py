"""A double of `herdr-app`: with no arguments the open window, with `do` a command for it."""

import contextlib
import json
import os
import socket
import struct
import sys
import threading
import time
from pathlib import Path

HOME, SIZE = Path.home(), {"cols": 100, "rows": 30}
SOCKET = Path(os.environ.get("HERDR_APP_HOME") or HOME / ".config/herdr-app") / "herdr-app.sock"
ARGUMENTS = {
    "space.new": {"name", "folder", "tab", "argv", "task", "machine", "focus"},
    "tab.new": {"name", "space", "folder", "argv", "task", "mod", "props", "focus"},
    "agent.focus": {"terminal"},
    "pane.focus": {"pane", "terminal"},
}


def ask(path, message):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(path))
        link.sendall(json.dumps(message).encode() + b"\n")
        return json.loads(link.makefile("rb").readline())


def core_socket():
    name = f"herdr-core/{os.environ.get('HC_SESSION') or 'default'}.sock"
    return os.environ.get("HC_SOCKET") or f"{os.environ['XDG_RUNTIME_DIR']}/{name}"


def request(method, **params):
    return {"jsonrpc": "2.0", "id": "app", "method": method, "params": params}


def live():
    listed = ask(core_socket(), request("terminal.list"))["result"]["terminals"]
    return {terminal["address"]: terminal["labels"] for terminal in listed}


def view(address):
    """Stay attached, as the real window does to every tab. That is what keeps a terminal's size."""

    def frames(file):
        while header := file.read(9):
            _, kind, length = struct.unpack("<IBI", header)
            yield kind, file.read(length)

    def follow():
        with contextlib.suppress(OSError, ValueError):
            while address in live():
                with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as file:
                    link.connect(core_socket())
                    link.sendall(json.dumps(request("hello", framed=True)).encode() + b"\n")
                    file.readline()
                    call = json.dumps(request("terminal.attach", terminal=address, **SIZE)).encode()
                    link.sendall(struct.pack("<IBI", 0, 0, len(call)) + call)
                    _, reply = next(frames(file), (0, b""))
                    attached.set()
                    if "result" in json.loads(reply):
                        any(kind == 2 for kind, _ in frames(file))
                time.sleep(0.1)

    attached = threading.Event()
    threading.Thread(target=follow, daemon=True).start()
    attached.wait(5)


def do(command, args):
    """Returns the reply, and the terminal that it brought into view."""
    if command not in ARGUMENTS:
        return {"error": f"unknown command {command!r}"}, None
    if unknown := args.keys() - ARGUMENTS[command]:
        return {"error": f"{command} does not take {', '.join(unknown)}"}, None
    terminals, address = live(), args.get("terminal")
    if command.endswith(".focus"):
        found = address in terminals and (command == "agent.focus" or terminals[address])
        return ({"ok": True}, address) if found else ({"error": f"no terminal {address}"}, None)
    spaces = sorted({labels.get("herdr.space") for labels in terminals.values()} - {None})
    space = args.get("space") or (spaces or [None])[-1]
    if command == "space.new":
        space = f"sp{len(spaces) + 1}"
    elif space not in spaces:
        return {"error": "no space yet" if space is None else f"no space {space}"}, None
    shell, tab = os.environ["SHELL"], f"tb{len(terminals) + 1}"
    argv = [*(args.get("argv") or []), *([args["task"]] if args.get("task") else [])]
    posix = "/bin/sh" if shell.endswith("fish") else shell
    argv = [posix, "-ic", '"$@"; exec "$0" -i', shell, *argv] if args.get("argv") else [shell]
    labels = {"herdr.space": space, "herdr.tab": tab, "herdr.seen": "0"}
    where = {"cwd": args.get("folder"), "size": SIZE, "labels": labels}
    response = ask(core_socket(), request("terminal.run", argv=argv, keep=True, **where))
    if "error" in response:
        return {"error": f"cannot start a terminal: {response['error']['message']}"}, None
    view(address := response["result"]["address"])
    shown = address if args.get("focus", True) else None
    return {"space": space, "tab": tab, "terminal": address}, shown


def window():
    with contextlib.suppress(OSError):
        ask(SOCKET, {"raise": True})
        return
    SOCKET.parent.mkdir(parents=True, exist_ok=True)
    SOCKET.unlink(missing_ok=True)
    listener = socket.create_server(str(SOCKET), family=socket.AF_UNIX)
    for address, labels in live().items():
        if "herdr.space" in labels and "/" not in address:
            view(address)
    print("open", flush=True)
    while True:
        with listener.accept()[0] as link, contextlib.suppress(OSError, ValueError):
            message, reply, shown = json.loads(link.makefile("rb").readline()), {"ok": True}, None
            if "do" in message:
                reply, shown = do(message["do"], message.get("args") or {})
            entry = {"app": message, "response": reply, "focused": shown}
            with (HOME / "hc.log").open("ab", buffering=0) as log:
                log.write(json.dumps(entry).encode() + b"\n")
            link.sendall(json.dumps(reply).encode() + b"\n")


def value(word):
    with contextlib.suppress(ValueError):
        if not isinstance(parsed := json.loads(word), str):
            return parsed
    return word


def command(*words):
    try:
        match words:
            case ["status" | "ls" as verb]:
                message = {verb: True}
            case ["do", name, text] if text.lstrip().startswith("{"):
                message = {"do": name, "args": json.loads(text)}
            case ["do", name, *rest] if all(flag.startswith("--") for flag in rest[::2]):
                pairs = zip(rest[::2], rest[1::2], strict=True)
                message = {"do": name, "args": {flag[2:]: value(word) for flag, word in pairs}}
            case _:
                raise ValueError("usage: herdr-app do COMMAND [--NAME VALUE ... | JSON]")
        reply = ask(SOCKET, message)
    except (OSError, ValueError) as error:
        where = f"no Herdr window at {SOCKET}: " * isinstance(error, OSError)
        print(f"herdr-app: {where}{error}", file=sys.stderr)
        return 2
    print(json.dumps(reply, indent=2))
    return int("error" in reply)


if __name__ == "__main__":
    sys.exit(command(*sys.argv[1:]) if sys.argv[1:] else window())
