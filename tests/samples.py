import base64

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")


def b64(content):
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def numbered(count, word="line"):
    return "".join(f"{word} {number}\n" for number in range(1, count + 1))


def add_link(project, path, mode, target):
    """A symlink (120000) or submodule (160000), made in git's index so that it works on any file system."""
    if mode == "120000":
        (project.clone / path).write_text(target, encoding="utf-8")
        project.git("config", "core.symlinks", "false")
        target = project.git("hash-object", "-w", path).strip()
    else:
        (project.clone / path).mkdir()
    project.git("update-index", "--add", "--cacheinfo", f"{mode},{target},{path}")


def make_executable(project, path):
    project.git("config", "core.fileMode", "false")
    project.git("update-index", "--chmod=+x", path)


def add_lfs_file(project, path, content):
    for name, data in ((".gitattributes", f"{path} filter=lfs diff=lfs merge=lfs -text\n"), (path, content)):
        project.api("POST", f"/contents/{name}", {"content": b64(data)})
