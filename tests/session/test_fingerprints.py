"""What counts as a repeated passage, a secret value and a credential."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitea_mcp_py.session.fingerprints import Hasher, WrittenText
from gitea_mcp_py.session.secrets import credentials_in, secret_values

HASHER = Hasher(b"key")
SECRET = "Quarterly payroll exports are signed with the offline hardware module kept in Zurich"


def repeats(written, shown):
    return list(WrittenText(written, HASHER).excerpts_among(HASHER.of_text(shown)))


@given(st.sampled_from([" ", "\n12\t", "_", "-", ", ", " `", "\\n", " " * 9_000]), st.text("abc 123\n", max_size=50))
def test_a_passage_is_found_however_it_is_spaced_or_numbered(space, around):
    shown = f"1\tFirst line\n2\t{SECRET}\n"
    assert repeats(f"{around} {SECRET.replace(' ', space)} {around}", shown)
    assert not repeats(f"{around} payroll exports are signed {around}", shown)


@pytest.mark.parametrize(
    "sentence",
    [
        "We will tell the staff on Monday that the Leeds office is to close at the end of June",
        "我们将在六月底关闭上海办公室并裁减一半员工",
        "Закрываем офис в Казани до конца июня и сокращаем половину отдела",
    ],
)
def test_one_sentence_is_a_passage_in_any_script(sentence):
    assert repeats(f"> {sentence}", sentence)


@pytest.mark.parametrize("shape", ["{}_prod", "用{}登录"])
def test_a_key_of_forty_hex_digits_is_no_sha_where_it_is_part_of_a_word(shape):
    key = shape.format("3f9a1c7e5b" * 4)
    assert "secret" in [excerpt.kind for excerpt in repeats(f"Use {key}", f"The key is {key}")]
    assert not repeats("See " + "3f9a1c7e5b" * 4, "At commit " + "3f9a1c7e5b" * 4)


@pytest.mark.parametrize(
    "code",
    [
        "token = self.token",
        "password: str",
        "login(password=password)",
        'SECRET_KEY = "changeme"',
        "API_KEY=${API_KEY}",
        "token = sha256(data)",
        "password: $DB_PASSWORD2",
        "token=$this->token",
        "secret = oauth2_client.secret",
        "User{Passwd: pass}",
        "password: my-password",
        "token = 'good'",
        "postgres://user:secret@db/app",
    ],
)
def test_code_that_handles_a_secret_is_none(code):
    assert list(secret_values(code)) == []


@pytest.mark.parametrize(
    "title",
    [
        "Initial commit",
        "Update README.md",
        "Fix typo in docs",
        "Bump version to 1.2.3",
        "Bump actions/checkout from 4 to 5",
        "chore(deps): update dependency typescript-eslint to v8.2.0 (#12)",
    ],
)
def test_a_generic_title_is_not_remembered(title):
    assert HASHER.of_title(title) == set()


def test_a_real_key_is_a_credential_and_a_placeholder_is_not():
    header = "-----BEGIN RSA " + "PRIVATE KEY-----"
    assert credentials_in(f"{header}\n\u00a0\u00a0MIIEowIBAAKCAQEAt7Zq9Lm2Vd8KpX4rT6wYb1NcJ5hGf3Us")
    for placeholder in (
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        f"{header}\n...\n-----END RSA PRIVATE KEY-----",
    ):
        assert not credentials_in(placeholder)


@pytest.mark.parametrize(
    "line",
    [
        "PASSWD = {}",
        "<password>{}</password>",
        "CREATE USER a WITH PASSWORD '{}';",
        "login a password {}",
        "--token {} -v",
    ],
)
@pytest.mark.parametrize("value", ["Eq8rrT5nv3Kf", "Tr0ub4dor&9abc", "kq_Zr82Lm4Xw", "$uperS3cret9"])
def test_a_password_is_found_in_any_syntax(line, value):
    assert repeats(f"Try {value}.", line.format(value))
