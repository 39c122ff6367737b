"""Text in any script and encoding is found, read and edited. Searches are compared with `git grep`."""

import random
import re
import subprocess

import pytest
from steps import edit

from lab.server import GIT_ENVIRONMENT

WORDS = ["мир", "миру", "Мир", "größe", "Größe", "grüße", "def", "λόγος", "世界", "界面", "שלום", "x_1", "naïve", "na"]
CHINESE = "# 这个函数读取配置文件，并且返回数据库的连接地址。\n# 如果文件不存在，程序会显示错误信息然后退出。\n"  # noqa: RUF001
RUSSIAN = "# Эта функция читает файл настроек и возвращает адрес базы данных.\n# Если файла нет, будет ошибка.\n"
JAPANESE = (
    "# この関数は設定ファイルを読み込んで、データベースのアドレスを返します。\n# ファイルがない場合は終了します。\n"
)
ENCODED = [
    ("gbk", CHINESE, "数据库"),
    ("cp1251", RUSSIAN, "настроек"),
    ("cp932", JAPANESE, "設定"),
    ("utf-16", "Der Server wurde größer.\r\nEnde\r\n", "größer"),
]


@pytest.fixture(scope="module")
def project(new_project):
    project, choice = new_project(), random.Random(1)
    lines = ("".join(word + choice.choice(" (.,") for word in choice.sample(WORDS, 3)) for _ in range(150))
    files = {f"encoded/{encoding}.py": text.encode(encoding) for encoding, text, _ in ENCODED}
    project.push({"words.txt": "\n".join([*lines, "def größe(", ""]), "encoded/odd": bytes(range(128, 256)), **files})
    return project


@pytest.mark.parametrize("ignore_case", [False, True])
def test_patterns_find_the_lines_that_git_grep_finds(mcp, project, ignore_case):
    environment = GIT_ENVIRONMENT | {"LC_ALL": "C.UTF-8"}
    for pattern in [
        r"\bмир\b",  # noqa: RUF001
        r"def \w+\(",
        r"\bna\b",
        r"^\w{5}\W",
        r"\B界",
        r"gr.ße\b",
        r"\W\w\w\W$",
        "[[:upper:]]и",
    ]:
        command = ["git", "grep", "-hnE", *(["-i"] if ignore_case else []), pattern, "--", "words.txt"]
        by_git = subprocess.run(command, cwd=project.clone, env=environment, capture_output=True, encoding="utf-8")
        rows = mcp.rows("search_code", pattern=pattern, regex=True, ignore_case=ignore_case, glob="words.txt")
        assert re.findall(r"(?m)^words.txt:(\d+):", "\n".join(rows)) == re.findall(r"(?m)^(\d+):", by_git.stdout), (
            pattern
        )
        assert by_git.stdout


@pytest.mark.parametrize(("encoding", "text", "word"), ENCODED, ids=[encoding for encoding, _, _ in ENCODED])
def test_a_file_in_another_encoding_is_read_searched_and_edited(mcp, project, encoding, text, word):
    path = f"encoded/{encoding}.py"
    shown = mcp.get_file_contents(path=path)
    assert "encoded as " in shown and text.splitlines()[0] in shown
    assert path in mcp.search_code(pattern=word, glob="encoded/")
    mcp.commit_files(message="Edit", new_branch=encoding, files=[edit(path, word, f"{word}!")])
    assert project.read(path, encoding) == text.replace(word, f"{word}!").encode(encoding)


def test_a_search_names_the_files_that_it_could_not_decode(mcp):
    assert "unknown encoding, so searched for ASCII only: encoded/odd" in mcp.search_code(
        pattern="世界", glob="encoded/"
    )
