import pytest
from hypothesis import given
from hypothesis import strategies as st

from tray.base.masking import mask_secrets, masked_line
from tray.claude.transcripts import replies

# Split, so that no scanner takes this file for a leak.
GITHUB, AWS = "ghp" + "_PLANT000000000000", "AKIA" + "PLANT00000000000"


@pytest.mark.parametrize(
    "text",
    [
        f"git clone https://{GITHUB}@example.invalid/shop",
        f"aws configure # {AWS}",
        "key sk-ant-api03-PLANT",
        "PGPASSWORD=PLANT psql",
        "export DB_PASSWORD='two PLANT words'",
        'env API_KEY="PLANT here" run',
        "deploy --token PLANT --force",
        "deploy --client-secret=PLANT",
        "docker run -e MYSQL_ROOT_PASSWORD=PLANT mysql",
        "kubectl create secret generic db --from-literal=password=PLANT",
        '{"user": "ann", "password": "PLANT"}',
        'curl -d "{\\"api_key\\": \\"PLANT\\"}"',
        "password: PLANT",
        "token: PLANT-7",
        "psql postgres://ann:PLANT@db/shop",
        "redis://:p@PLANT@cache:6379",
        "curl -H 'Authorization: Bearer PLANT' example.invalid",
        "curl -H 'X-Api-Key: PLANT' example.invalid",
        "curl --header 'Cookie: id=PLANT' example.invalid",
        "curl -s -u ann:PLANT example.invalid",
        "curl 'https://example.invalid/?page=2&access_token=PLANT'",
        "mysql -h db -uroot -pPLANT shop",
        "sshpass -p PLANT ssh box",
        "docker login -u ann -p PLANT",
        "redis-cli -h cache -a PLANT flushall",
        "echo PLANT | sudo -S reboot",
        "ALTER USER ann WITH PASSWORD 'PLANT'",
        "aws configure set aws_secret_access_key PLANT",
        "The admin password is PLANT42.",
        "I set the password to `PLANT`.",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nPLANT\nPLANT",
        "Use eyJhbGciOiJub25lIn0.PLANT.none to sign in",
        "It is 9fPLANT3kQ7zW1mB8xR2",
    ],
)
def test_a_secret_is_masked(text):
    assert "PLANT" not in mask_secrets(text) and "***" in mask_secrets(text)


@pytest.mark.parametrize(
    "text",
    [
        "psql -h prod -c 'DELETE FROM orders'",
        "mkdir -p build && ssh -p 2222 box",
        "rm -rf /srv/app/2026-12-30T04-32-44/node_modules",
        "Fix the password reset flow: the token is refreshed too late",
        "The key: tests pass now.",
        "TOKEN=$GITHUB_TOKEN gh pr list",
        "pytest tests/test_auth.py::TestOAuth2Integration -k task-runner",
        "Resume 8fb07bc8-7c03-486f-9a21-4b7071f1fe19 at http://localhost:8080/a@b",
        "max_tokens=4096",
    ],
)
def test_ordinary_text_is_kept(text):
    assert mask_secrets(text) == text


def test_what_follows_a_secret_is_kept():
    assert mask_secrets("PASS=x rm -rf /; B_TOKEN='y z' ls") == "PASS=*** rm -rf /; B_TOKEN=*** ls"


@given(st.integers(1, 60))
def test_no_cut_leaves_a_part_of_a_secret(limit):
    assert "PL" not in masked_line("psql postgres://ann:PLANTPLANT@db/shop", limit)


@pytest.mark.parametrize(
    ("reply", "excerpt"),
    [
        (
            "The migration failed. I rolled back.\n\nTell me of any changes!",
            "The migration failed.",
        ),
        ("It failed. I rolled back.\n\nShall I retry?\n", "It failed. … Shall I retry?"),
        ("It is written. Shall I run it?", "It is written. Shall I run it?"),
        ("## Summary\n\n- **Two** tests fail\n- One passes", "Two tests fail"),
        ("```\nmake\n```\nThat builds it, e.g. on v1.2 too.", "That builds it, e.g. on v1.2 too."),
        ("失敗しました。直しますか？", "失敗しました。 直しますか？"),
        (f"Your token is {GITHUB}.", "Your token is ***."),
        ("a\x1b[2Jb", "a\ufffd[2Jb"),
        ("# Done", "Done"),
    ],
)
def test_a_reply_is_quoted_by_its_first_sentence_and_a_closing_question(reply, excerpt):
    assert replies.excerpt_of_reply(reply) == excerpt


@given(st.text(), st.integers(1, 400))
def test_an_excerpt_is_one_short_line(text, times):
    excerpt = replies.excerpt_of_reply(text * times + ". Go on?")

    assert len(excerpt) <= replies.MAX_EXCERPT_LENGTH and "\n" not in excerpt
