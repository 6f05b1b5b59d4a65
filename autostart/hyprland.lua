hl.on("hyprland.start", function () hl.exec_cmd(${command}) end)
