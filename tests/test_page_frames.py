"""Which frames the HTML report shows. Hiding and folding give the numbers of the command line."""

import csv

from selenium.webdriver.common.keys import Keys

import export_samples
from browser import Page
from harness import folded, sonde
from synthetic import LIBC, Frame, Recording


def table(page):
    """Self and total by function."""
    return {row[4]: tuple(int(cell.replace(",", "") or 0) for cell in (row[0], row[2])) for row in page.rows()}


def expected(source, *options):
    stacks = folded(source, "allocs", *options)
    return {name: (stacks.leaf(name), stacks.total(name)) for stack in stacks for name in stack}


def test_the_numbers_are_those_of_the_command_line(driver):
    source = export_samples.random_profile("random.sonde", seed=2)
    sonde("export", source, "-o", "report.html")
    page = Page(driver, "report.html")
    for state, options in [
        ({"hide": "f[12]\ncopy"}, ["--hide=f[12]", "--hide=copy"]),
        ({"hide": "main|f[[:digit:]]"}, ["--hide=main|f[[:digit:]]"]),
        ({"physical": 1}, ["--no-inline"]),
        ({"fold": 1}, ["--fold-recursion"]),
        ({"hide": "f3", "own": 1}, ["--hide=f3", "--own"]),
        ({"hide": "f0", "physical": 1, "fold": 1}, ["--hide=f0", "--no-inline", "--fold-recursion"]),
    ]:
        page.go(view="functions", metric="allocs", charge="leaf", **state)
        assert table(page) == expected(source, *options), options
        assert page.total() == folded(source, "allocs").total()
    lines = sonde("top", source, "-m", "allocs", "--by", "line", "--fold-recursion", "-n", "1000", "--csv").stdout
    page.go(view="functions", metric="allocs", charge="leaf", by="line", fold=1)
    assert sorted(int(row[2].replace(",", "")) for row in page.rows()) == sorted(
        int(row["total"]) for row in csv.DictReader(lines.splitlines()))


def test_a_name_hides_what_it_hides_on_the_command_line(driver):
    names = ["Big::operator+=", "Big::operator+", "Big::operator=", "Big::operator[]", "app::run::{closure#1}",
             "app::run", "app::runner", "libfoo.so+0x39c0", "[wait: lock]", "vector<int>::at", "w"]
    with Recording("a.sonde") as source:
        for number, name in enumerate(names):
            source.add(["main", name], allocs=1 << number, allocated=1)
    sonde("export", "a.sonde", "-o", "report.html")
    page = Page(driver, "report.html")
    for text in ["operator+=", "operator+", "operator[]", "{{closure}}", "run", "run$", "libfoo.so+0x39c0",
                 "[wait: lock]", "[wait: file]", "vector<…>::at", "BIG"]:
        page.go(view="functions", metric="allocs", charge="leaf", hide=text)
        assert table(page) == expected("a.sonde", f"--hide={text}"), text
    assert page.text("#remarks") == "“BIG” matches no function, so it hides nothing."


def test_the_controls_keep_their_choices_in_the_address(driver):
    with Recording("a.sonde") as source:
        source.add(["a", "b", "a", "b", Frame("c", inlined=True)], allocs=5, allocated=5)
    sonde("export", "a.sonde", "-m", "allocs", "-o", "report.html")
    page = Page(driver, "report.html")
    page.tap("[data-key=fold]")
    page.press("canvas", Keys.DOWN * 9 + Keys.ENTER)
    assert page.address()["zoom"] == "a\nb\nc"
    page.tap("[data-key=physical]")
    page.click("Functions")
    page.press("#hide", "a" + Keys.ENTER)
    assert page.script("return document.activeElement.id") == "hide"
    page.click("Hide")
    page.reload()
    assert table(page) == {"[hidden]": (5, 5)}
    page.click("a", within="#controls")
    assert table(page) == {"a": (5, 5)}


def test_tables_and_the_flame_graph_lead_with_the_users_code(driver):
    start = [Frame("_start", None, None), Frame("__libc_start_main", None, None, LIBC), "main"]
    allocate = Frame("std::__new_allocator<int>::allocate", "/usr/include/c++/12/bits/new_allocator.h", inlined=True)
    with Recording("a.sonde") as source:
        source.add([*start, "load", allocate], allocs=70, allocated=70)
        source.add([*start, "parse", "xmalloc"], allocs=30, allocated=30)
    sonde("export", "a.sonde", "-m", "allocs", "-o", "report.html")
    page = Page(driver, "report.html")
    page.press("canvas", Keys.DOWN)
    assert page.text("#tooltip b") == "main"
    page.click("Functions")
    assert list(table(page).items())[:3] == [("load", (70, 70)), ("parse", (30, 30)), ("main", (0, 100))]
    assert "_start" not in table(page)
    page.press("#search", "__libc_start_main")
    assert table(page) == {"__libc_start_main": (0, 100)}
    page.go(view="functions", charge="leaf", startup=1)
    assert table(page) == expected("a.sonde")
