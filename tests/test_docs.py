"""The manual's commands run, and its links lead somewhere."""

import os
import re
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SONDE, run

PAGES = sorted([ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")])


def commands_of(page):
    """The blocks marked `sh`. Those that need a terminal, a server or a build are marked otherwise."""
    return "".join(re.findall(r"^```sh\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_a_pages_commands_succeed(page):
    for folder in ("bench", "examples", "include"):
        Path(folder).symlink_to(ROOT / folder)
    Path("build").symlink_to(BUILD)
    environment = {"PATH": f"{SONDE.parent}:/usr/bin:{os.environ['PATH']}", "CPATH": ROOT / "include",
                   "LIBRARY_PATH": BUILD / "lib", "LD_LIBRARY_PATH": BUILD / "lib"}
    assert run("bash", "-e", "-c", commands_of(page) + "echo finished", env=environment).stdout.endswith("finished\n")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors_of(linked)), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
