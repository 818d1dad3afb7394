"""The manual's commands run and give the answers that it shows, its links lead somewhere, and it stays readable."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SONDE, run

DOCS = ROOT / "docs"
PAGES = sorted([ROOT / "README.md", ROOT / "CONTRIBUTING.md", *DOCS.rglob("*.md")])
MANUAL = [page for page in PAGES if page.name not in ("CONTRIBUTING.md", "commands.md")]
FOR_USERS = [page for page in MANUAL if page.name not in ("architecture.md", "performance.md")]

MOST_WORDS = 24_200
MOST_WORDS_IN_A_CELL = 16
OWN_WORDS = ["ledger", "checkpoint", "the runtime", "recorder", "standing"]

# What a lesson shows, and its commands must print. None of these depends on timing.
ANSWERS = {
    "tutorial.md": [r"find_visitor +demo\.c:46", r"> parse_request +demo\.c:40", "2 of 2 rules held"],
    "guides/slow.md": [r"10\.1M .* count_words .* words\.cc:30"],
    "guides/slow-at-times.md": [r"table_lock \(mutex\)", r"> handle_request +stalls\.c:26"],
    "guides/hung.md": [r"Deadlock: \w+ \(tid \d+\) waits in \w+ \(deadlock\.c:(16|27)\)"],
    "guides/leaking.md": [r"Directly lost: 48 B in 3 blocks.*\n +> make_user +leak\.c:16"],
    "guides/growing.md": [r"├ audit_log", r"\[allocated in add_entry\] +shop\.c:29"],
    "guides/too-large.md": [r"95\.4 MiB +100\.0% +load_records +sparse\.c:19"],
    "guides/already-running.md": [r"audit_request +shop\.c:45"],
    "guides/rust.md": [r"tally::tally \(main\.rs:12\) allocates a block", "case_does_not_matter"],
    "guides/ci.md": [r"FAIL +allocs <= \+5%", r"count_words +words\.cc:30"],
}


def name_of(page):
    return os.path.relpath(page, DOCS)


def blocks_of(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))


def prose_of(page):
    """The page without its blocks of code, and with each piece of inline code emptied."""
    text = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    return re.sub(r"`[^`]*`", "``", text)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page, "sh")], ids=name_of)
def test_a_pages_commands_succeed(page):
    """Runs the blocks marked `sh`. Those that need a terminal, a server or an installation are marked otherwise."""
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("target", "*.sonde"))
    environment = {"PATH": f"{SONDE.parent}:/usr/bin:{os.environ['PATH']}", "CPATH": ROOT / "include",
                   "LIBRARY_PATH": BUILD / "lib", "LD_LIBRARY_PATH": BUILD / "lib", "LC_ALL": "C.UTF-8",
                   "COLUMNS": "100", "CARGO_HOME": Path.cwd() / "cargo-home"}
    result = run("bash", "-e", "-c", blocks_of(page, "sh") + "echo finished", env=environment)
    assert result.stdout.endswith("finished\n")
    for answer in ANSWERS.get(name_of(page), []):
        assert re.search(answer, blocks_of(page, "text")) and re.search(answer, result.stdout + result.stderr), answer


def test_every_lesson_has_answers():
    assert set(ANSWERS) == {"tutorial.md", *map(name_of, DOCS.glob("guides/*.md"))}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(path, anchor):
    return path.exists() and (not anchor or anchor in anchors_of(path))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        assert leads_somewhere(page.parent / target if target else page, anchor), f"{target}#{anchor}"


def test_the_pages_that_messages_and_comments_name_exist():
    folders = ["src", "include", "bindings", "web", "cmake", "packaging", "scripts", "examples", "tests", "bench"]
    found = run("grep", "-rIohE", "--exclude-dir=node_modules", "--exclude-dir=target", r"docs/[a-z/-]+\.md(#[a-z-]+)?",
                "Makefile", "CONTRIBUTING.md", *folders, cwd=ROOT).stdout.split()
    assert [name for name in found if not leads_somewhere(ROOT / name.split("#")[0], name.partition("#")[2])] == []


def test_the_index_lists_every_page():
    index = (DOCS / "README.md").read_text()
    assert [name for name in map(name_of, DOCS.rglob("*.md")) if f"]({name})" not in index] == ["README.md"]


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= MOST_WORDS


@pytest.mark.parametrize("page", FOR_USERS, ids=name_of)
def test_no_table_cell_holds_a_paragraph(page):
    rows = [line for line in prose_of(page).splitlines() if line.startswith("|")]
    cells = [cell for row in rows for cell in row.split("|")]
    assert [cell for cell in cells if len(re.findall(r"(?<!\S)[\w\[]\S*", cell)) > MOST_WORDS_IN_A_CELL] == []


@pytest.mark.parametrize("page", [page for page in FOR_USERS if page.name != "schema.md"], ids=name_of)
def test_sondes_own_words_are_explained_where_a_page_first_uses_them(page):
    """The first use outside a heading or a table is in bold, where it is defined, or is a link to the definition."""
    text = " ".join(line for line in prose_of(page).splitlines() if not line.startswith(("#", "|")))
    text = re.sub(r"\]\((?![^)]*#words)[^)]*\)", "]", text)
    for word in OWN_WORDS:
        first = re.search(rf"\b{word}s?\b(\*\*|\]\()?", text, re.IGNORECASE)
        assert not first or first[1], word
