"""The HTML report, clicked through in Chromium and Firefox. Its figures must be those of the command line."""

from pathlib import Path

import pytest
from selenium.webdriver.common.keys import Keys

import export_samples
from browser import Page
from harness import LIBRARY, ROOT, build, folded, record, sonde, wait_until
from released import sql
from serving import launched
from synthetic import MS, Frame, Recording
from tracing import instrumented

ROW_HEIGHT = 20


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return export_samples.random_profile(tmp_path_factory.mktemp("html") / "random.sonde", seed=2)


def report(driver, source, *options):
    sonde("export", source, "-o", "report.html", "--force", *options)
    return Page(driver, "report.html")


def visit_every_view(page):
    tabs = page.texts("#tabs button")
    for tab in tabs:
        page.click(tab, within="#tabs")
        assert page.text("#tabs [aria-current]") == tab
    return tabs


def hover_box(page, across, depth):
    page.perform(page.pointer_at("canvas", across, (depth + 0.5) * ROW_HEIGHT))
    return page.texts("#tooltip b")


def small_recording():
    with Recording("a.sonde") as source:
        source.add("main;parse;lex", cpu=500 * MS)
        source.add("main;parse", cpu=100 * MS)
        source.checkpoint()
        source.add("main;emit;lex", cpu=200 * MS)
        source.checkpoint()
        source.add("main;emit;emit", cpu=200 * MS)
    return source.path


def test_totals_are_those_of_the_command_line(driver, recording):
    page = report(driver, recording)
    narrowings = {
        "": (),
        "range=1-4": ("--since", "1s", "--until", "4s"),
        "range=3-6&process=2": ("--since", "3s", "--process", "child"),
        "thread=2": ("--thread", "worker"),
    }
    for fragment, filters in narrowings.items():
        for metric in ("cpu", "allocated", "live", "growth", "peak"):
            page.go(f"metric={metric}&{fragment}")
            assert page.total() == folded(recording, metric, *filters).total(), (metric, fragment)


def test_a_filtered_export_says_so_and_holds_nothing_else(driver, recording):
    filters = ("--since", "2s", "--ignore", "f3")
    page = report(driver, recording, *filters)
    assert page.texts("#subtitle code") == ["2.00 s to 6.00 s", "--ignore f3"]
    assert '"f3"' not in Path("report.html").read_text()
    for metric in ("cpu", "live", "growth", "peak"):
        page.go(f"metric={metric}")
        assert page.total() == folded(recording, metric, *filters).total(), metric


@pytest.mark.parametrize("own", [False, True])
def test_the_table_counts_recursion_once(driver, recording, own):
    page = report(driver, recording, "-m", "allocs")
    page.go("view=functions&charge=leaf" + "&own=1" * own)
    expected = folded(recording, "allocs", *["--own"] * own)
    names = {name for stack in expected for name in stack}
    assert {row[4]: (int(row[0] or 0), int(row[2].replace(",", ""))) for row in page.rows()} == {
        name: (expected.leaf(name), expected.total(name)) for name in names}


def test_the_flame_graph_zooms_inverts_and_searches_and_the_address_keeps_the_view(driver):
    page = report(driver, small_recording())
    assert hover_box(page, 0.3, 2) == ["parse", "600 ms", "100 ms"]
    page.perform(page.pointer_at("canvas", 0.8, 2.5 * ROW_HEIGHT).click())
    assert hover_box(page, 0.1, 2) == ["emit", "400 ms", "0 s"]
    page.press("#search", "^le")
    assert page.text("#matched") == "Matched 70.0% (700 ms)"

    driver.refresh()
    page.settle()
    assert (hover_box(page, 0.2, 2)[0], page.text("#matched")) == ("emit", "Matched 70.0% (700 ms)")
    page.click("Bottom up")
    assert [hover_box(page, 0.6, depth) for depth in (1, 2)] == [["lex", "700 ms"], ["emit", "200 ms"]]
    page.press("#search", "[")
    assert page.text("#matched") == "Matched 0.0% (0 s)"


def test_dragging_over_the_timeline_narrows_the_views(driver):
    page = report(driver, small_recording())
    page.perform(page.pointer_at(".plot", 0.95, 10, page.pointer_at(".plot", 0.35, 10).click_and_hold()).release())
    assert (page.total(), page.texts(".tile b")[:2]) == (400 * MS, ["2.00 s", "400 ms"])
    page.click("Functions")
    assert {row[4] for row in page.rows()} == {"main", "emit", "lex"}
    page.click("Show everything")
    assert page.total() == 1000 * MS


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """A recording, and the four moments around its stages in seconds."""
    path = tmp_path_factory.mktemp("html") / "stages.sonde"
    result = sonde("run", "-q", "-o", path, "--wall", 200, "--heap", "exact", "-i", "100ms", "--", build("stages.c"))
    [(origin,)] = sql(path, "SELECT unix_time FROM run")
    return path, [(int(line) - origin) / 1e9 for line in result.stdout.split()[:4]]


def test_a_moment_has_the_figures_of_the_command_line(driver, stages):
    source, _ = stages
    page = report(driver, source)
    for since, until in ("0.041", "0.063"), ("0.0731", "0.411"), ("0.35", "99"):
        for metric in ("cpu", "wall", "wait"):
            page.go(f"view=threads&metric={metric}&since={since}&until={until}")
            expected = folded(source, metric, "--since", f"{since}s", "--until", f"{until}s").total()
            assert page.total() == expected, (metric, since)
    page.go("metric=live&view=threads&since=0.041&until=0.063")
    assert "known only by steps" in page.text(".headline")

    filters = ("--since", "73ms", "--until", "411ms")
    page = report(driver, source, *filters)
    assert page.total() == folded(source, "cpu", *filters).total()
    page.go("metric=wall&until=0.25")
    assert page.total() == folded(source, "wall", "--since", "73ms", "--until", "250ms").total()


def test_a_lane_shows_states_and_stacks_and_zooms_to_a_millisecond(driver, stages):
    source, marks = stages
    page = report(driver, source, "-m", "wall")
    page.go(f"view=threads&since={marks[0]}&until={marks[3]}")
    middles = [((began + ended) / 2 - marks[0]) / (marks[3] - marks[0]) for began, ended in zip(marks, marks[1:])]
    for across, stage in zip(middles, ("first", "second", "third")):
        page.perform(page.pointer_at(".chart canvas", across, 4))
        assert f"{stage} ← main" in page.text("#tooltip")
        assert ("sleeping" in page.text("#tooltip")) == (stage == "second")
    start = page.pointer_at(".chart canvas", middles[1] - 0.01, 4).click_and_hold()
    page.perform(page.pointer_at(".chart canvas", middles[1] + 0.01, 4, start).release())
    page.press(".chart", "+" * 7)
    assert (page.text(".tile b"), page.total()) == ("1.00 ms", MS)
    page.click("Functions")
    assert "second" in {row[4] for row in page.rows()} and "first" not in {row[4] for row in page.rows()}


def test_the_keyboard_reaches_the_flame_graph_the_table_and_the_timeline(driver):
    page = report(driver, small_recording())
    page.press("canvas", Keys.DOWN + Keys.DOWN + Keys.RIGHT)
    assert page.text("#tooltip b") == "emit"
    page.press("canvas", "f")
    assert page.text("aside b") == "emit"
    assert page.texts(".neighbours button") == ["main400 ms", "emit200 ms", "lex200 ms", "emit200 ms"]
    page.press("tbody tr", Keys.ENTER)
    assert page.text("aside b") == "lex"
    page.click("Function", within="thead")
    assert [row[4] for row in page.rows()] == ["emit", "lex", "main", "parse"]
    page.press(".plot", Keys.LEFT)
    assert page.total() == 800 * MS


def test_source_lines_show_their_cost(driver, tmp_path):
    Path("hot.c").write_bytes(b"one\r\n</script>two\r\nthree")
    with Recording("a.sonde") as source:
        source.add([Frame("f", str(tmp_path / "hot.c"), 2)], cpu=300 * MS)
        source.add([Frame("f", str(tmp_path / "hot.c"), 3), "g"], cpu=100 * MS)
    page = report(driver, "a.sonde")
    page.click("Source")
    assert page.rows() == [["", "", "", "1", "one"], ["300 ms", "300 ms", "75.0%", "2", "</script>two"],
                           ["", "100 ms", "25.0%", "3", "three"]]
    assert "changed after the recording" in page.text(".listing .remark")


def test_estimates_are_marked_and_warnings_shown(driver):
    with Recording("a.sonde", heap_interval=524288) as source:
        source.add("main", allocs=10, allocated=10 << 20, allocated_var=float(1 << 40))
        source.checkpoint()
        source.add("main", frees=10, freed=10 << 20, freed_var=float(1 << 40))
        source.add("main", allocs=10, allocated=10 << 20, allocated_var=float(1 << 40))
        source.notice("lost-heap-events", "12 heap events were lost", affects="heap", remedy="try again")
    page = report(driver, "a.sonde", "-m", "live")
    assert page.text("#total") == "roughly ≈ 10.0 MiB"
    assert "8.22 MiB to 12.2 MiB" in page.text(".headline")
    assert "12 heap events were lost" in page.text("#verdict")
    page.go("metric=growth&range=1-2")
    assert "−2.77 MiB to 2.77 MiB" in page.text(".headline")
    page.click("Leaks")
    assert "No leak scan ran" in page.text("#view")


FORMULAS = """
const [vectors, done] = arguments;
const names = ["#model/standing.js", "#model/comparison.js", "#widgets/format.js", "#views/flame.js"];
// Only the page's own scripts know its import map.
const loader = Object.assign(document.createElement("script"), { text: "window.load = (name) => import(name)" });
document.body.append(loader);
Promise.all(names.map((name) => window.load(name))).then((modules) => {
    const { amount, interval, margin, marginOf, markOf, shade, share, totalText } = Object.assign({}, ...modules);
    const formulas = {
        interval: (value, variance, signed) => interval({ value, variance }, signed).join(" "),
        margin: (value, variance, signed) => margin({ value, variance }, signed),
        size: (value) => amount(value, "bytes"),
        duration: (value) => amount(value, "ns"),
        count: (value) => amount(value, "count"),
        share,
        shade: (name) => shade(name).toFixed(2),
        noise: (a, b, c, d, variance, spreadFactor, bound) =>
            marginOf({ runs: [[a, b], [c, d]], variance, spreadFactor, bound }, Number).toFixed(2),
        total(index, sampled, mayBeHigh, limit, value, variance) {
            const kind = ["exact", "estimated", "partial", "unknown"][index];
            const standing = { kind, sampled, mayBeHigh, shortfall: limit < 0 ? null : limit };
            const mark = markOf(standing, { unit: "bytes" });
            return totalText(standing, { value, variance }, { unit: "bytes" }) + (mark && ` (${mark})`);
        },
    };
    done(vectors.map(([name, words]) => formulas[name](...words.split(" ").map((word) => isNaN(word) ? word : +word))));
});
"""


def test_the_formulas_give_what_they_give_in_c(driver):
    lines = (ROOT / "tests/fixtures/formulas.tsv").read_text().splitlines()
    vectors = [line.split("\t") for line in lines if line and not line.startswith("#")]
    results = report(driver, small_recording()).driver.execute_async_script(FORMULAS, vectors)
    in_ascii = [result.replace("−", "-").replace("µ", "u").replace("≈ ", "~") for result in results]
    assert in_ascii == [expected for _, _, expected in vectors]


def test_awkward_names_stay_text(driver):
    page = report(driver, export_samples.awkward("a.sonde"))
    visit_every_view(page)
    page.go("view=functions")
    assert set(page.texts("td .name")) >= {"=SUM(A1)", 'say "hi" \\ it\'s', "cut \ufffd\ufffd", "deep<…>"}
    for fragment in ("by=file", "selected=4", "range=9-1&zoom=x.99999&thread=constructor&metric=no&by=__proto__",
                     "view=threads&since=x&until=-1", "view=threads&since=0.25&until=1e99"):
        page.go(f"view=functions&{fragment}")
    assert driver.execute_script("return [window.hacked, document.images.length]") == [None, 0]
    assert "</title></script>" in driver.title


def test_an_empty_recording_has_a_page(driver):
    Recording("a.sonde").close()
    page = report(driver, "a.sonde")
    assert page.text(".empty") == "CPU time: none"
    visit_every_view(page)


def test_a_real_program_fills_every_view_without_the_network(driver):
    source = record(build("export_shop.cc"), "20", options=("--leaks", "--wall", "200", "-i", "20ms"), status=23)
    page = report(driver, source, "-m", "leaked")
    assert page.total() == folded(source, "leaked").total() > 0
    tabs = [tab for tab in visit_every_view(page) if tab != "Locks"]  # Its threads may happen to meet at a lock.
    assert tabs == ["Flame graph", "Functions", "Source", "Threads", "Leaks", "Memory", "Details"]
    page.click("Show", within="#verdict")
    assert "shop::audit" in page.text(".leak summary")
    page.click("Threads")
    assert page.texts(".states button")[0].startswith("export_shop")
    assert driver.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_phases_show_their_calls_per_iteration_and_their_verdicts(driver):
    program = instrumented("trace_phases.c", f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-lsonde")
    page = report(driver, record(program, "failing", options=("--trace", "--heap", "exact")))
    assert "failed" in page.text("#verdict")
    page.click("Calls and phases")
    assert page.rows("#view > .table tbody tr")[0][-3:] == ["6", "2", "work"]
    calls = {row[-1]: row[:3] for row in page.rows(".calls tbody tr")}
    assert (calls["leaf"], calls["allocate"]) == (["30", "3", "0"], ["20", "2", "20"])
    assert page.texts(".calls .badge") == ["PASS", "FAIL", "FAIL"]


def test_the_svg_zooms(driver):
    sonde("export", small_recording(), "-o", "a.svg")
    page = Page(driver, "a.svg")
    page.find("#frames g:nth-child(4) rect").click()
    assert page.texts("#frames g[display=inline] text") == ["all", "main", "emit", "lex", "emit"]
    page.settle()


def test_run_open_writes_the_report_and_starts_the_browser():
    opener = Path("opener").resolve()
    opener.write_text('#!/bin/sh\necho "$1" > opened.tmp && mv opened.tmp opened\n')
    opener.chmod(0o755)
    result = sonde("run", "--open", "-q", "-o", "a.sonde", "sh", "-c", "exit 3", env={"BROWSER": opener}, status=3)
    wait_until(Path("opened").exists)
    assert Path(Path("opened").read_text().strip()).samefile("a.html")
    assert (result.stdout, Path("a.html").read_text()[:15]) == ("", "<!DOCTYPE html>")


def test_the_served_report_of_a_running_program(driver):
    with launched("--heap", "exact", "--cpu", "off") as served:
        served.do("keep_early")
        page = Page(driver, served.url)
    assert page.total() == 100_000
    assert len(visit_every_view(page)) > 1
