def test_up_with_trust_then_prompts_of_every_shape(world, real):
    (world.home / "new").mkdir()
    (world.home / "new/notes.txt").write_text("x")
    assert "--trust" in world.cli("up", "api", "--cwd", "~/new").stdout
    done = world.cli("up", "api", "--cwd", "~/new", "--trust")
    assert done.returncode == 0, done.stdout
    texts = [
        "hello 日本語",
        "two\nlines",
        "a\nb\nc\nd\ne",
        "wrap me " * 40 + "!",
        "word " * 5000 + "end",
        "path C:\\",
        "read @notes",
    ]

    for text in texts:
        sent = world.json("send", "api", "--wait", input=text)
        assert (sent["outcomes"][0]["result"], sent["reply"]) == ("done", "Lab reply."), sent

    assert all(text in got for text, got in zip(texts, real.service.prompts, strict=True))


def test_wait_returns_at_a_permission_dialog(world, real):
    world.cli("up", "api", "--cwd", world.folder("app"), "--", "--permission-mode", "default")

    sent = world.json("send", "api", "RUN touch approved", "--wait")

    assert sent["activity"] == "gate" and "touch approved" in sent["outcomes"][0]["message"]
    assert "it is gate" in world.cli("send", "api", "yes").stdout
    assert not (world.folder("app") / "approved").exists()
