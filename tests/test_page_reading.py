"""Reading the HTML report: links keep their meaning, the reader keeps their place, and nothing is hidden in silence."""

import re
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select

from browser import Page
from harness import build, folded, record, sonde
from synthetic import MS, Frame, Recording
from terminal import sonde_line, terminal

DESKTOP = (1200, 700)


def report(driver, source, *options, size=None):
    sonde("export", source, "-o", "report.html", "--force", *options)
    return Page(driver, "report.html", size)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A real program with a leak, and its page."""
    source = record(build("export_shop.cc"), "20", options=("--leaks", "--wall", "200", "-i", "20ms"), status=23)
    page = tmp_path_factory.mktemp("page") / "shop.html"
    sonde("export", source, "-o", page)
    return Path(source).resolve(), page


def many_functions():
    with Recording("a.sonde") as source:
        for number in range(700):
            source.add(f"main;f{number}", cpu=(1000 - number) * MS)
    return source.path


def test_an_address_shows_the_same_function_and_time_in_a_later_report(driver):
    """This is what `sonde serve` does: its next page has other steps, and numbers its functions anew."""
    def recording(path, seconds):
        with Recording(path) as source:
            worker = source.thread("worker")
            if seconds > 4:
                source.add("main;new;newer", cpu=MS)
            for second in range(seconds):
                source.add("main;old;leaf", thread=worker, cpu=(second + 1) * 4 * MS)
                source.checkpoint()
        return path

    page = report(driver, recording("early.sonde", 4))
    Select(page.find("[aria-label=Thread]")).select_by_index(2)
    page.press(".plot", Keys.LEFT)
    page.press("canvas", Keys.DOWN + Keys.DOWN + Keys.ENTER)
    page.press("canvas", "f")
    address = page.address()
    assert address == {"view": "functions", "metric": "cpu", "since": "0", "until": "3", "thread": "worker (1001)",
                       "zoom": "main\nold", "selected": "old"}

    page = report(driver, recording("late.sonde", 600))
    page.go(**address)
    assert (page.text("aside b"), page.total(), page.text("#remarks")) == ("old", 24 * MS, "")
    page.go(view="functions", selected="3", zoom="1.2", file="2", thread="gone (7)", since="9999")
    assert page.text("aside b") == "leaf" and len(page.texts("#remarks p")) == 5
    assert "This report does not have the function “3”." in page.texts("#remarks p")


def test_a_leak_leads_to_its_line_and_an_open_stack_stays_open(driver, shop):
    source, path = shop
    page = Page(driver, path, DESKTOP)
    page.go(view="leaks", since="0", until="0.03")
    page.tap(".leak summary b")
    frames = page.texts(".leak[open] > ol > li .name")
    assert frames[0] == "shop::audit" and "_start" not in frames
    page.press("#search", "audit")
    assert page.texts(".leak[open] > ol > li .name") == frames
    page.tap(".leak summary .link")
    assert (page.address()["metric"], page.total()) == ("leaked", folded(source, "leaked").total())
    assert page.is_in_view(".wanted") and page.rows(".wanted")[0][0]
    page.script("history.back()")
    page.wait_for(".leak[open]")


def test_the_source_opens_at_the_cost_of_the_chosen_instance(driver, tmp_path):
    Path("long.cc").write_text("x\n" * 2000)
    file = str(tmp_path / "long.cc")
    with Recording("a.sonde") as source:
        source.add([Frame("main", file, 5), Frame("sum<int>", file, 1500)], cpu=300 * MS)
        source.add([Frame("main", file, 6), Frame("sum<long>", file, 1500)], cpu=100 * MS)
    page = report(driver, "a.sonde", size=DESKTOP)
    page.go(view="functions", selected="sum<long>")
    page.click("Show source")
    assert page.rows(".wanted") == [["100 ms", "100 ms", "25.0%", "1500", "x"]] and page.is_in_view(".wanted")
    assert page.texts(".gap") == ["1,473 lines left out", "490 lines left out"]
    Select(page.find("[aria-label=Instance]")).select_by_visible_text("All 2 instances")
    page.settle()
    assert page.rows(".wanted")[0][0] == "400 ms"


def test_length_scrolling_focus_and_theme_outlast_a_redraw_and_a_reload(driver):
    page = report(driver, many_functions())
    page.tap("#theme")
    theme = page.script("return document.documentElement.dataset.theme")
    page.click("Functions")
    page.tap(".more")
    page.script("document.querySelectorAll('tbody tr')[300].focus()")
    top = page.script("return Math.round(scrollY)")
    page.perform(ActionChains(driver).send_keys(Keys.ENTER))
    place = """return [document.querySelectorAll("tbody tr").length, Math.round(scrollY),
                       document.documentElement.dataset.theme]"""
    assert page.script(place) == [600, top, theme] and top > 0
    assert "f300" in page.script("return document.activeElement.textContent") and page.text("aside b") == "f300"
    page.reload()
    assert page.script(place) == [600, top, theme]
    page.click("Find in flame graph")
    assert page.is_in_view("canvas") and page.script("return document.activeElement.tagName") == "CANVAS"
    page.script("history.back()")
    page.wait_for("tbody")
    assert page.script(place) == [600, top, theme]


def test_a_click_that_changes_nothing_adds_no_step(driver, shop):
    page = Page(driver, shop[1])
    page.click("Functions")
    page.script("window.steps = 0; history.pushState = () => steps++")
    for selector in "#tabs [aria-current]", ".tile[aria-pressed=true]", ".segmented [aria-pressed=true]", ".wanted td":
        page.tap(selector)
    page.tap(".plot")
    assert page.script("return steps") == 0


def test_a_search_that_is_left_over_says_so(driver, shop):
    page = Page(driver, shop[1])
    for view in "functions", "leaks":
        page.go(view=view, search="nowhere")
        assert "“nowhere” matches none of" in page.text(".searched")
        page.click("Clear the search")
        assert page.texts("#view .name") and not page.texts(".searched")
        assert page.script("return document.querySelector('#view').contains(document.activeElement)")


LONG = "shop::detail::table<std::pair<std::string const, {}>, std::allocator<char> >::insert"
NAMES = ["Big::operator+=", "Big::operator=", "Big::operator[]", "app::run::{{closure}}", "libfoo.so+0x39c0",
         "[wait: lock]", "c++filt(int)", LONG.format("shop::Order"), LONG.format("shop::Item")]


def test_a_copied_name_finds_itself(driver):
    with Recording("a.sonde") as source:
        for number, name in enumerate(NAMES):
            source.add(["main", name], cpu=(100 - number) * MS)
    page = report(driver, "a.sonde")
    page.click("Functions")
    shown = page.texts("td .name")[:-1]
    assert shown == [*NAMES[:-2], "shop::detail::table<…Order…>::insert", "shop::detail::table<…Item…>::insert"]
    searches = {**dict(zip(NAMES, shown)), **dict(zip(shown, shown)), "operator+=": NAMES[0], " operator[] ": NAMES[2],
                "{{closure}}": NAMES[3], "…table<…Item…": shown[-1], "^big.*]$": NAMES[2]}
    for text, name in searches.items():
        page.go(view="functions", search=text)
        assert page.texts("td .name") == [name], text


def test_a_slow_pattern_is_stopped_while_the_page_goes_on(driver):
    with Recording("a.sonde") as source:
        source.add(["main", "a" * 5000], cpu=100 * MS)
    page = report(driver, "a.sonde")
    page.go(view="functions", search=".*.*.*zzz")
    assert "matches none" in page.text(".searched") and not page.text("#remarks")
    page.go(view="functions", search="(a+)+z", hide="(a*)*z")
    assert ["too long" in remark for remark in page.texts("#remarks p")] == [True, True]
    page.go(view="functions", search="^m")
    assert page.texts("td .name") == ["main"]


# Lists what sticks out of the window, other than in a part that scrolls, and the neighbours that overlap.
MISPLACED = """
const boxes = (parent) => [...parent.children].map((child) => [child, child.getBoundingClientRect()]);
const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
const rows = "header, #tiles, .tile, #verdict li, #tabs, #toolbar, #controls, .bar, .tools, .axis, .leak > summary, tr";
return [...document.querySelectorAll(rows)].flatMap((row) => boxes(row).filter(([child, box], index, all) =>
    box.width && ((box.right > document.documentElement.clientWidth && !child.closest(".table")) ||
        all.slice(0, index).some(([, other]) => overlap(box, other))),
).map(([child]) => child.outerHTML.slice(0, 100)));
"""


@pytest.mark.parametrize("width", [960, 390])
def test_a_narrow_window_keeps_what_matters_in_view(driver, shop, width):
    page = Page(driver, shop[1], (width, 700))
    for view in "flame", "source", "threads", "leaks", "memory", "details", "functions":
        page.go(view=view, by="line", metric="allocs")
        assert page.script(MISPLACED) == [], view
    page.script("document.querySelector('tbody tr').scrollIntoView()")
    assert page.is_in_view("tbody .line") and page.is_in_view("aside b")


def test_the_page_opens_on_a_metric_with_data_unless_one_is_asked_for(driver):
    with Recording("a.sonde") as source:
        source.add("main", allocs=1, allocated=64, peak=64)
    assert report(driver, "a.sonde").total() == 64
    assert report(driver, "a.sonde", "-m", "cpu").total() == 0


def test_the_time_that_saving_took_is_not_the_programs(driver):
    with Recording("a.sonde", ended=500 * MS) as source:
        source.add("main", cpu=400 * MS, allocs=1000, allocated=1000)
        source.checkpoint(after=4000 * MS)
    page = report(driver, "a.sonde")
    assert page.text("div.tile b") == "500 ms"
    assert page.text("[data-key=cpu].tile small") == "80% of a core on average"
    assert page.text("[data-key=allocs].tile small") == "2,000 a second"
    text = sonde("report", "a.sonde").stdout
    assert "after 500 ms" in text and "mostly off the CPU" not in text
    with terminal(sonde_line("view", "a.sonde")) as screen:
        screen.wait_for(r"exited with status 0 after 500 ms *\n CPU avg 80%")


def test_the_tile_gives_the_average_load_and_the_timeline_the_highest(driver, shop):
    page = Page(driver, shop[1])
    assert page.text("[data-key=cpu].tile small").endswith("% of a core on average")
    assert page.text(".labels small").startswith("up to ")
    data = shop[1].read_text()
    Path("costly.html").write_text(re.sub(r'"runtimeCpu": *\w+', '"runtimeCpu": 50000000000', data))
    assert "includes 50.0 s of Sonde's own work" in Page(driver, "costly.html").text("#timeline")


def test_a_comparison_shows_both_sides_and_can_put_regressions_first(driver):
    for path, counts in ("a.sonde", (900, 10, 20)), ("b.sonde", (100, 50, 20)):
        with Recording(path) as source:
            for name, count in zip(("better", "worse", "same"), counts):
                source.add(["main", name, Frame("xmalloc", inlined=True)], allocs=count, allocated=count)
    sonde("diff", "a.sonde", "b.sonde", "-m", "allocs", "-o", "diff.html")
    page = Page(driver, "diff.html")
    page.click("Regressions first")
    page.press("canvas", Keys.DOWN + Keys.DOWN)
    assert page.texts("#tooltip b") == ["worse", "10", "50", "+40"]
    page.click("Functions")
    names = page.texts("td .name")
    assert (names[0], names[-1]) == ("worse", "better")
    assert page.texts(".sums span")[4:8] == ["Self", "10", "50", "+40"]
    page.go(view="functions", physical=1)
    assert page.texts("td .name")[0] == "better" and "xmalloc" not in page.texts("td .name")


def test_a_file_that_is_cut_short_says_so(driver, shop):
    whole = shop[1].read_text()
    for length in whole.index('id="block-') + 50, whole.index('id="report"') + 50, len(whole) - 2000:
        Path("cut.html").write_text(whole[:length])
        driver.get(Path("cut.html").resolve().as_uri())
        assert driver.execute_script("return document.body.innerText").startswith("This file is cut short")
        driver.get_log("browser")
    assert "cut short" not in Page(driver, shop[1]).script("return document.body.innerText")
