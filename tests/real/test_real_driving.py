from support.world import until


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


def test_a_prompt_for_a_session_that_has_exited_reaches_no_other(world, real):
    real.start("--name", "payments", "--session-id", "db41e2a0-5c1f-4d57-9a53-0c6f1b7e2d11")
    pane = real.start("--name", "db")
    real.converse(pane)
    world.cli("status")
    real.say(pane, "/exit")
    until(lambda: not real.file(pane), "the exit")

    done = world.cli("send", "db", "drop the staging tables")

    assert done.returncode == 1 and len(real.service.prompts) == 1
