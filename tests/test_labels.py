"""Labels tell apart work that shares its code, in every metric and every view."""

import os

import pytest
from selenium.webdriver.support.select import Select

from browser import Page
from consumers import pprof_total
from harness import folded, record, sonde, sonde_json
from library_programs import HOMES, linked, play
from pyroscope import Pyroscope

LEAKS = ("--leaks", "--leak-exit-code", 0)


def labelled(*arguments, options=()):
    return record(linked("labels.c"), *arguments, options=options)


def by_label(path, key, metric, *options):
    table = sonde_json("top", path, "-m", metric, "--by", f"label:{key}", *options)
    return {row["name"]: row["self"] for row in table["rows"]}


def handled(path, key, *options):
    return by_label(path, key, "allocs", "--focus", "^handle$", *options)


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    os.chdir(tmp_path_factory.mktemp("routes"))
    return labelled("routes", options=("--wall", 200, *LEAKS))


def test_allocations_are_exact_for_each_value(routes):
    assert handled(routes, "route") == {"/a": 100, "/b": 300, "[no label]": 500}
    assert handled(routes, "tenant", "--label", "route=/b") == {"odd": 150, "even": 150}


@pytest.mark.parametrize("patterns, count", [
    (["route=/*"], 400), (["route="], 500), (["route=/a", "route="], 600), (["route=/*", "tenant=odd"], 150)])
def test_values_of_one_key_add_up_and_keys_narrow(routes, patterns, count):
    assert folded(routes, "allocs", *(f"--label={pattern}" for pattern in patterns)).total("handle") == count


def test_a_block_keeps_the_labels_of_its_allocation(routes):
    assert by_label(routes, "route", "live", "--label", "route=*") == {"/a": 3000, "/b": 777}
    assert by_label(routes, "route", "freed", "--label", "route=*") == {"/a": 15000, "/b": 30000}
    assert by_label(routes, "route", "leaked") == {"/b": 777}
    assert by_label(routes, "route", "mapped") == {"/a": 1 << 20}
    assert "777" in sonde("leaks", routes, "--label", "route=/b", status=None).stdout
    assert "777" not in sonde("leaks", routes, "--label", "route=/a", status=None).stdout


@pytest.mark.parametrize("span", [(), ("--since", "1ms")], ids=["whole", "from samples"])
def test_cpu_time_and_waits_go_with_the_labels(routes, span):
    assert by_label(routes, "route", "cpu", "--focus", "compute", *span) == pytest.approx(
        {"/a": 100e6, "/b": 300e6}, abs=30e6)
    assert list(by_label(routes, "route", "wait", "--wait-kind", "sleep", *span)) == ["/a"]


def test_sites_give_histograms_only_for_lines_that_other_labels_do_not_share(routes):
    def site(*labels):
        options = [f"--label={label}" for label in labels]
        [found] = sonde_json("sites", routes, "--focus", "^handle$", *options)["sites"]
        return found["allocs"], found["regrowths"], [size["blocks"] for size in found["sizes"]]

    assert site("route=/b") == (300, None, [])
    assert site("route=/*", "route=") == site() == (900, 0, [900])
    assert "unknown" in sonde("sites", routes, "--label", "route=/b").stdout


def test_budgets(routes):
    sonde("check", routes, "allocs in handle with route=/a <= 100", "allocs in handle with route='/*' <= 400")
    sonde("check", routes, "allocs in handle with route=/b with tenant=odd <= 149", status=3)
    sonde("check", routes, "allocs in handle with route=/a <= 100", "--label", "route=/b")
    assert "/a, /b" in sonde("check", routes, "allocs with route=/typo <= 1", status=1).stderr


def test_diff(routes):
    other = labelled("given", "route", "/b")
    rows = sonde_json("diff", other, routes, "-m", "allocs", "--by", "label:route", "--focus", "^handle$")["rows"]
    assert {row["name"]: row["delta"] for row in rows} == {"/a": 100, "/b": 290, "[no label]": 500}


def test_the_report_names_the_keys_and_takes_a_label(routes):
    assert "sonde top --by label:route" in sonde("report", routes).stdout
    assert sonde_json("report", routes, "--label", "tenant=odd")["metrics"]["allocs"]["total"] == 150


def test_sql(routes):
    query = ("SELECT sum(allocs) FROM totals JOIN labels USING (label_set) "
             "WHERE function = 'handle' AND key = 'route' AND value = '/b'")
    assert sonde("query", routes, query, "--csv").stdout.split()[-1] == "300"


@pytest.mark.parametrize("options, status, words", [
    (["--label", "route"], 2, "KEY=GLOB"), (["--by", "label"], 2, "label:KEY"), (["--by", "label:"], 2, "label:KEY"),
    (["--label", "rout=/a"], 1, "route, tenant"), (["--by", "label:rout"], 1, "route, tenant"),
    (["--label", "route=/c"], 1, "/a, /b")])
def test_a_mistake_is_an_error_that_shows_the_way(routes, options, status, words):
    assert words in sonde("top", routes, *options, status=status).stderr


def test_pprof_selects_by_them(routes):
    sonde("export", routes, "-m", "allocs", "-o", "all.pb.gz")
    assert pprof_total("all.pb.gz", "-sample_index=alloc_objects", "-tagfocus=tenant=odd") == 150


def test_pushes_carry_them_under_names_that_a_server_takes():
    with Pyroscope() as server:
        labelled("given", "http.route", "/a", "thread", "mine", options=("--push", server.url))
    assert not server.faults
    assert server.profiles("alloc_objects")[-1].label_keys == {"http_route", "label_thread"}


def test_they_cross_threads_forks_and_phases():
    path = labelled("carried")
    assert handled(path, "route") == {"/a": 1110, "/b": 6000}
    assert handled(path, "route", "--phase", "steady") == {"/a": 1000, "/b": 2000}


def test_values_past_the_limit_count_together_and_say_so():
    path = labelled("too_many")
    users = handled(path, "user")
    assert (len(users), users["[other]"], users["user7"], users["user999"]) == (1001, 500, 3, 1)
    assert "é" * 127 in handled(path, "key2")
    assert {"merged-labels", "lost-labels"} <= set(sonde("query", path, "SELECT kind FROM notices").stdout.split())
    assert sonde_json("top", path, "-m", "allocs", "--label", "user=user1*")["standing"]["kind"] == "partial"
    assert sonde_json("top", path, "-m", "allocs")["standing"]["kind"] == "exact"


def test_combinations_past_the_limit_lose_no_allocation():
    values = handled(labelled("combinations"), "a")
    assert sum(values.values()) == 20000 and "[other]" in values


def test_values_that_are_nearly_alike_stay_apart():
    assert list(handled(labelled("alike"), "key").values()) == [1] * sum(range(2, 42))


def test_a_value_stays_text():
    value = "\x1b[2J*[\n"
    path = labelled("given", "key", value)
    assert "\x1b" not in sonde("top", path, "-m", "allocs", "--by", "label:key").stdout
    assert handled(path, "key", "--label", f"key={value}") == {value: 10}


@pytest.mark.parametrize("home", HOMES)
def test_they_outlast_a_reset_and_reach_a_dump_to_a_descriptor(home):
    play("labels.c", "dumps", home=home)
    assert pprof_total("own.pb.gz", "-sample_index=alloc_objects", "-tagfocus=route=/a") == 7


def test_a_thread_counts_its_own_allocations_with_the_heap_off():
    play("labels.c", "counts")


def test_the_page_groups_and_narrows_by_them(routes, driver):
    sonde("export", routes, "-m", "allocs", "--focus", "^handle$", "-o", "report.html")
    sonde("export", labelled("given", "<b>", "<img src=x>&a=b"), "-m", "allocs", "-o", "markup.html")
    page = Page(driver, "report.html")
    page.click("Labels", within="#tabs")
    assert [(row[-1], row[0]) for row in page.rows()] == [("[no label]", "500"), ("/b", "300"), ("/a", "100")]
    page.find("#view tbody tr:nth-child(2) td").click()
    page.settle()
    assert (page.text("#tabs [aria-current]"), page.total()) == ("Flame graph", 300)
    Select(page.find("[aria-label='Label tenant']")).select_by_visible_text("tenant: odd")
    page.settle()
    assert page.total() == 150 and page.text("#tiles [data-key=allocs] b") == "150"

    sonde("export", routes, "--focus", "compute", "-o", "cpu.html")
    page = Page(driver, "cpu.html")
    page.go("since=0.001&label=route%3D%2Fb")
    assert page.total() == folded(routes, "cpu", "--focus=compute", "--label=route=/b", "--since=1ms").total() > 0

    page = Page(driver, "markup.html")
    Select(page.find("[aria-label='Label <b>']")).select_by_visible_text("<b>: <img src=x>&a=b")
    page.settle()
    assert page.total() == 10
