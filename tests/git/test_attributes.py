"""Our reading of .gitattributes files is compared with `git check-attr` on generated rules."""

import random
import subprocess

import pytest

from gitea_mcp_py.git.attributes import Attributes, as_one_file
from lab.server import GIT_ENVIRONMENT

FOLDERS = ["", "a/", "a/b/", "x y/"]
PATHS = [f"{folder}{name}" for folder in FOLDERS for name in ("f.txt", "F.TXT", "my file.psd", "é.txt", "[x]", "b.c")]
PIECES = [
    "*",
    "**",
    "?",
    "f",
    ".txt",
    "/",
    "a",
    "b",
    "[a-f]",
    "[!f]",
    "[[:space:]]",
    "[[:upper:]]",
    "my",
    "é",
    "\\[",
    "[",
]
WORDS = ["one", "-one", "!one", "one=x", "two", "-two", "both", "-both", "binary"]


def random_file(choice):
    lines = ["[attr]both one -two"]
    for _ in range(25):
        pattern = "".join(choice.choices(PIECES, k=choice.randint(1, 4)))
        lines.append(f"{pattern} {' '.join(choice.sample(WORDS, 2))}")
    return choice.choice(["\n", "\r\n"]).join([*choice.sample(lines, len(lines)), '"my file.psd" two=quoted']).encode()


def check_attr(folder, *options):
    command = ["git", *options, "check-attr", "-z", "one", "two", "diff", "--", *PATHS]
    fields = subprocess.run(command, cwd=folder, env=GIT_ENVIRONMENT, capture_output=True).stdout.decode().split("\0")
    values = {"set": True, "unset": False, "unspecified": None}
    triples = zip(fields[::3], fields[1::3], fields[2::3], strict=False)
    return {(path, name): values.get(value, value) for path, name, value in triples}


@pytest.mark.parametrize("seed", range(30))
def test_generated_rules(tmp_path, seed):
    choice = random.Random(seed)
    files = {f"{folder}.gitattributes": random_file(choice) for folder in FOLDERS}
    for name in ("nested", "joined"):
        subprocess.run(["git", "init", "--quiet", name], cwd=tmp_path, env=GIT_ENVIRONMENT, check=True)
    for path, text in files.items():
        (tmp_path / "nested" / path).parent.mkdir(exist_ok=True)
        (tmp_path / "nested" / path).write_bytes(text)
    (tmp_path / "joined" / ".gitattributes").write_bytes(
        as_one_file({path.encode(): text for path, text in files.items()})
    )

    by_git, ours = check_attr(tmp_path / "nested", "-c", "core.ignoreCase=false"), Attributes(files)
    assert len(by_git) == 3 * len(PATHS)
    assert {key: ours.get(*key) for key in by_git} == by_git
    assert check_attr(tmp_path / "joined", "-c", "core.ignoreCase=false") == by_git
