"""The file tools, on files and paths as people have them."""

import asyncio
import errno
import os
import resource

import pytest

from inorder._mcp.files import Files
from inorder._mcp.paths import Refused


@pytest.fixture
def files(tmp_path):
    return Files(str(tmp_path))


def lay(folder, tree):
    for name, content in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def search(files, pattern, path=".", glob=""):
    return asyncio.run(files.search(pattern, path, glob)).split("\n")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\rb\rc\r", "a\nb", "1\n2\n3", b"1\r2\r3\rc\r"),
        (b"a\r\nb\r\n", "a\r\nb", "1\n2", b"1\r\n2\r\n"),
        (b"a\r\nb\r\nc\n", "a\nb", "1\n2\n3", b"1\r\n2\r\n3\r\nc\n"),
        (b"a\r\nb\nc\n", "a\nb\nc", "1\n2\n3", b"1\r\n2\n3\n"),
        (b"a\r\nb\n", "a", "1\n2", b"1\r\n2\r\nb\n"),
        (b"a\r\nb\n", "b", "1\n2", b"a\r\n1\n2\n"),
        (b"a\r\nb\n", "\nb", "", b"a\n"),
        (b"a\r\nb\na\nb\n", "a\r\nb", "c", b"c\na\nb\n"),
        (b"1%\r2%\na", "a", "b\nc", b"1%\r2%\nb\nc"),
        (b"a", "a", r"\1 \g<0> $&", rb"\1 \g<0> $&"),
    ],
)
def test_an_edit_keeps_the_line_endings_whatever_they_are(files, tmp_path, before, old, new, after):
    lay(tmp_path, {"f": before})
    files.edit("f", old, new, False)
    assert (tmp_path / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("before", "old", "new", "why"),
    [
        (b"s\ns\ns\n", "s\ns\n", "t", "occurs 2 times"),
        (b"a\r\nb\na\nb\n", "a\nb", "c", "occurs 2 times"),
        (b"a\r\nb\nc\n", "a\nb\nc", "1\n2", "both CRLF and LF"),
        (b"a\r\n", "a\r\n", "a\n", "keeps the line endings"),
        (b"caf\xe9 x", "x", "é", "not UTF-8"),
        ("ab".encode("utf-16"), "a", "xy", "not a UTF-8 text file"),
    ],
)
def test_an_edit_that_cannot_be_exact_is_refused(files, tmp_path, before, old, new, why):
    lay(tmp_path, {"f": before})
    with pytest.raises(Refused, match=why):
        files.edit("f", old, new, False)
    assert (tmp_path / "f").read_bytes() == before


def test_a_change_keeps_all_the_metadata(files, tmp_path):
    path = tmp_path / "f"
    path.write_text("a long line")
    path.chmod(0o6751)
    os.link(path, tmp_path / "twin")
    os.setxattr(path, "user.note", b"kept")
    before = path.stat()
    files.edit("f", "long ", "", False)
    assert (tmp_path / "twin").read_text() == "a line"
    files.write("f", "a much longer line")
    assert (tmp_path / "twin").read_text() == "a much longer line"
    assert (path.stat()[:6], os.getxattr(path, "user.note")) == (before[:6], b"kept")


@pytest.mark.parametrize("before", ["short", "x" * 150, None])
def test_a_write_that_does_not_fit_loses_nothing(files, tmp_path, before):
    lay(tmp_path, {"f": before} if before else {})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(Refused, match=os.strerror(errno.EFBIG)):
            files.write("f", "y" * 120)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == [before] * bool(before)


@pytest.mark.parametrize(
    "path", ["gone/../f", "f/../f", "f/", "f/.", "new/.", "odd", "~/f", "~", "$HOME/f", "${HOME}/f"]
)
def test_a_path_that_a_shell_would_not_take_so_is_refused(files, tmp_path, path):
    lay(tmp_path, {"f": "a"})
    (tmp_path / "odd").symlink_to("gone/../f")
    for attempt in (lambda: files.write(path, "b"), lambda: files.edit(path, "a", "b", False)):
        with pytest.raises(Refused):
            attempt()
    assert (sorted(os.listdir(tmp_path)), (tmp_path / "f").read_text()) == (["f", "odd"], "a")


def test_paths_mean_what_they_mean_in_a_shell(files, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "d"))
    lay(tmp_path, {"d/e/x": "", "d/f": "inner", "f": "outer", "$id.tsx": "route"})
    (tmp_path / "link").symlink_to("d/e")
    paths = ["~/f", "link/../f", "d//e/../../f", "$id.tsx"]
    assert [files.read(path, 1, 1) for path in paths] == ["inner", "inner", "outer", "route"]


def test_a_long_read_says_where_to_go_on(files, tmp_path):
    lay(tmp_path, {"f": "a\n" + "b" * 200_000 + "\nc\n"})
    assert files.read("f", 1, 9) == "a\n[2 more lines, from 2]"
    assert files.read("f", 2, 9).endswith("characters: use the shell]\n[1 more lines, from 3]")


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"port = \d+", r"(?i)PORT = 8", r"(?<=port )= 8", r"\bport\b.*?0", r"[\d]{4}", r"8\S+\t"),
        *(r"[[:digit:]]+", r"\<port\> = 8", r"(80)\1", r"80{,3}8", r"\p{L}+ = 8", r"caf\w$"),
        *(r"^port = 8", r"[^\n]+8", r"\(x\)", "(x))|8080", "*args", r"zzz\|8080", r"\Q(x)\E"),
    ],
)
@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_search_takes_the_patterns_that_models_write(files, tmp_path, pattern, ending, encoding):
    line = "port = 8080\t(x) *args café"
    lay(tmp_path, {"f": f"{line}{ending}port = default{ending}".encode(encoding)})
    assert [found for found in search(files, pattern) if found[0] != "["] == [f"f:1:{line}"]


@pytest.mark.parametrize("pattern", [r"a\nb", "a\nb", r"(\d", r"\u00e9", "[a", r"^(a+)+\1b?$x|\d$"])
def test_search_refuses_what_it_cannot_answer(files, tmp_path, pattern):
    lay(tmp_path, {"f": "a" * 60 + "!x1"})
    with pytest.raises(Refused):
        search(files, pattern)


@pytest.mark.parametrize(
    ("path", "glob", "found"),
    [
        (".", "*.py", ".hidden/h.py lib/deep/two.py lib/one.py"),
        (".", "lib/*.py", "lib/one.py"),
        (".", "./lib/**/*.py", "lib/deep/two.py lib/one.py"),
        (".", "{root}/lib/*.py", "lib/one.py"),
        (".", "**/t*.{{py,js}}", "lib/deep/two.py top.js"),
        (".", "one.py, *.js", "lib/one.py top.js"),
        (".", "!*.py", "[id].tsx top.js"),
        (".", "*.py,!lib/**,!alias", ".hidden/h.py"),
        (".", "lib/deep/", "lib/deep/two.py"),
        (".", "[id].tsx", "[id].tsx"),
        (".", "alias/*.py", "alias/two.py"),
        ("lib", "deep/*.py", "lib/deep/two.py"),
        ("lib", "lib/*.py", "lib/one.py"),
        (".git", "", ".git/g.py"),
    ],
)
def test_search_takes_the_globs_that_models_write(files, tmp_path, path, glob, found):
    names = ["lib/one.py", "lib/deep/two.py", "top.js", ".hidden/h.py", "[id].tsx", ".git/g.py"]
    lay(tmp_path, dict.fromkeys(names, "needle\n"))
    (tmp_path / "alias").symlink_to("lib/deep")
    (tmp_path / "lib/deep/loop").symlink_to("..")
    lines = search(files, "needle", path, glob.format(root=tmp_path))
    assert " ".join(line.partition(":")[0] for line in lines) == found


def test_neither_a_long_line_nor_odd_bytes_hide_a_match(files, tmp_path):
    long = "x" * 300_000
    lay(tmp_path, {"a": f"{long}needle{long}\nneedle", "b\n:c": b"caf\xe9 needle", "d": b"\0pin"})
    first, *rest = search(files, "needle")
    assert first == f"a:1:[...] {'x' * 250}needle{'x' * 744} [...]"
    assert rest == ["a:2:needle", "b", ":c:1:café needle"]
    assert search(files, "pin") == ["[only binary files match: d]"]


@pytest.mark.parametrize(
    "content", ["x\ndéf f\n".encode("latin-1"), "x\ndéf f".encode("utf-32"), "x\rdéf f\r"]
)
def test_search_reads_other_encodings_and_line_endings(files, tmp_path, content):
    lay(tmp_path, {"a": content})
    assert search(files, "^d.*f$") == search(files, "déf") == ["a:2:déf f"]


@pytest.mark.parametrize("pattern", [r"o\{2\}", r"f\(oo\|x\)d", r"\b{start}food\b{end}"])
def test_search_takes_basic_greps_and_ripgreps_own_forms(files, tmp_path, pattern):
    lay(tmp_path, {"a.tsx": "food\nfod\n"})
    assert [line for line in search(files, pattern, glob="*.{ts, tsx}") if line[0] != "["] == [
        "a.tsx:1:food"
    ]


@pytest.mark.parametrize(
    ("pattern", "glob"), [(r"a[\s\S]*b", ""), ("(?s)a.*b", ""), ("a", ".py"), ("a", "'*.py'")]
)
def test_a_search_that_could_not_have_matched_says_so(files, tmp_path, pattern, glob):
    lay(tmp_path, {"f.py": "a\nb\n"})
    with pytest.raises(Refused, match=r"one line at a time|picks no file"):
        search(files, pattern, glob=glob)


def test_a_line_that_defeats_the_pattern_costs_only_itself(files, tmp_path):
    lay(tmp_path, {"a.js": "ab " * 100_000 + "(\nneedle(x)\n", "z.py": "needle(y)\n"})
    *found, note = search(files, r"(\w+\s?)*needle\(")
    assert (sorted(found), "a.js" in note) == (["a.js:2:needle(x)", "z.py:1:needle(y)"], True)
