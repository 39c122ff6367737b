"""Text in any script and encoding is found, read and edited. Searches are compared with `git grep`."""

import base64
import random
import re
import subprocess

import pytest
from steps import edit, put, write_page

from lab.server import GIT_ENVIRONMENT

pytestmark = pytest.mark.exhaustive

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


# Each has a text that fits several encodings, and a word that those store differently.
IN_DOUBT = {
    "cp1251": ("# да\n", "нет"),
    "koi8_r": ("# да\n", "нет"),
    "cp1250": ("# čas\n", "ruční"),
    "iso8859_2": ("# być\n", "gość"),
    "cp1253": ("# και\n", "όχι"),
    "cp1255": ("# שלום\n", "עולם"),
    "cp949": ("# 가격\n", "이름"),
}
CLEAR = {
    "cp1252": ("# Le fichier a été créé à côté de la fenêtre, après le succès.\n# Ça dépend du système.\n", "déjà 5 €"),
    "cp1250": ("# Příliš žluťoučký kůň úpěl ďábelské ódy, a šel ještě dál.\n", "štěstí"),
    "iso8859_2": ("# Proszę wybrać właściwą ścieżkę, którą będą mogły śledzić usługi.\n", "gość"),
    "cp1251": (RUSSIAN, "Привет"),
    "koi8_r": (RUSSIAN.upper(), "Привет"),
    "cp1253": ("# Η συνάρτηση διαβάζει το αρχείο ρυθμίσεων και επιστρέφει τη διεύθυνση.\n", "όχι"),  # noqa: RUF001
    "gbk": (CHINESE, "你好"),
    "cp932": (JAPANESE, "表示"),
}


def stored_alone(project, data):
    branch = project.unique("encoded")
    put(project, {"note.txt": data}, new_branch=branch)
    return branch


@pytest.mark.parametrize("encoding", IN_DOUBT)
def test_only_ascii_is_added_to_a_file_whose_encoding_is_in_doubt(mcp, project, encoding):
    text, word = IN_DOUBT[encoding]
    branch = stored_alone(project, text.encode(encoding))
    error = mcp.fails("commit_files", message="Add", branch=branch, files=[edit("note.txt", "#", f"# {word}")])
    assert "is not UTF-8, and may be in " in error and "Add only ASCII" in error
    assert "may be missed: note.txt" in mcp.search_code(pattern=text[2:-1], ref=branch, glob="note.txt")
    assert "may be missed" not in mcp.search_code(pattern="#", ref=branch, glob="note.txt")

    shown = mcp.get_file_contents(path="note.txt", ref=branch).rpartition("\t")[2]
    mcp.commit_files(message="Add", branch=branch, files=[edit("note.txt", shown, f"{shown} (ok)")])
    assert project.read("note.txt", branch) == text.replace("\n", " (ok)\n").encode(encoding)


@pytest.mark.parametrize("encoding", CLEAR)
def test_a_word_is_added_and_found_in_a_file_whose_encoding_is_clear(mcp, project, encoding):
    text, word = CLEAR[encoding]
    branch = stored_alone(project, f"{text}end\n".encode(encoding))
    mcp.commit_files(message="Add", branch=branch, files=[edit("note.txt", "end\n", f"{word}\n")])
    assert project.read("note.txt", branch) == f"{text}{word}\n".encode(encoding)
    found = mcp.search_code(pattern=word, ref=branch, glob="note.txt")
    assert "1 matching line" in found and "may be missed" not in found


@pytest.mark.parametrize("lines", [2_000, 60_000])
def test_a_file_that_stops_being_utf8_after_its_start_is_named_and_not_garbled(mcp, project, lines):
    branch = stored_alone(project, ("ascii\n" * lines + f"{RUSSIAN}end\n").encode("cp1251"))
    assert "ASCII only: note.txt" in mcp.search_code(pattern="файл", ref=branch, glob="note.txt")
    assert "not UTF-8" in mcp.fails("commit_files", message="Add", branch=branch, files=[edit("note.txt", "end", "да")])


@pytest.mark.parametrize("start", ["", "ascii\n" * 2_000], ids=["short", "long"])
def test_only_ascii_is_added_to_a_wiki_page_whose_encoding_is_in_doubt(mcp, project, start):
    title, old = f"Page{len(start)}", f"{start}да\n".encode("cp1251")
    write_page(project, title, old)
    assert "in doubt" in mcp.get_wiki_page(title=title)
    assert f"may be missed: {title}" in mcp.get_wiki_page(title=title, query="да")
    assert "could be garbled" in mcp.fails("write_wiki_page", title=title, append="нет")
    mcp.write_wiki_page(title=title, append="no")
    assert base64.b64decode(project.get(f"/wiki/page/{title}")["content_base64"]) == old + b"no"


def test_a_whole_wiki_page_is_not_rewritten_from_words_that_may_have_been_misread(mcp, project):
    write_page(project, "Doubt", "да\n".encode("cp1251"))
    [word] = re.findall(r"^[^\x00-\x7f]+$", mcp.get_wiki_page(title="Doubt"), re.MULTILINE)
    assert "could be garbled" in mcp.fails("write_wiki_page", title="Doubt", content=f"{word} ещё\n")
    mcp.write_wiki_page(title="Doubt", content="совсем другое\n")
    assert base64.b64decode(project.get("/wiki/page/Doubt")["content_base64"]).decode() == "совсем другое\n"
