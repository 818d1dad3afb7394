"""The set of metrics is open: every view takes a source that only a recording's own rows describe."""

import gzip
import json

import pytest

from browser import Page
from harness import sonde, sonde_json
from synthetic import MS, Recording
from terminal import sonde_line, terminal

KIND = 40
TOPIC_MEMORY = 2
UNIT_COUNT = 2


def make(path, scale=1, **overrides):
    """A recording with the source `weather`, whose metric `rain-drops` is one counter less another."""
    with Recording(path) as r:
        r.counter("fallen", "weather", KIND, 0)
        r.counter("dried", "weather", KIND, 3)
        r.insert("metric", **{**dict(name="rain-drops", title="Rain drops", meaning="drops that are still wet",
                                     value="fallen - dried", unit=UNIT_COUNT, headline=8, source="weather",
                                     remedy="record with --weather", topic=TOPIC_MEMORY), **overrides})
        r.add("main;compute", cpu=8 * MS, allocs=1, allocated=64, peak=64)
        r.add("main;storm", fallen=700 * scale)
        r.checkpoint()
        r.add("main;storm", dried=100 * scale)
        r.add("main;drizzle", fallen=34 * scale)
    return path


@pytest.fixture
def path(tmp_path):
    return make(tmp_path / "rain.sonde")


def own_figures(*arguments):
    return {row["name"]: row["self"] for row in sonde_json("top", *arguments)["rows"] if row["self"]}


@pytest.mark.sanitized
def test_top_and_the_report_take_it(path):
    assert own_figures(path, "-m", "rain-drops") == {"storm": 600, "drizzle": 34}
    assert own_figures(path, "-m", "Rain_Drops", "--until", "1s") == {"storm": 700}
    assert "Rain drops  634" in sonde("report", path).stdout
    assert sonde_json("report", path)["metrics"]["rain-drops"]["sites"]
    assert "rain-drops" in sonde("top", path, "-m", "snow", status=2).stderr


def test_diff_and_check_take_it(path, tmp_path):
    doubled = make(tmp_path / "more.sonde", scale=2)
    rows = sonde_json("diff", path, doubled, "-m", "rain-drops")["rows"]
    assert rows[0]["name"] == "storm" and "1200" in json.dumps(rows[0])
    sonde("check", path, "rain-drops <= 634", "rain-drops in drizzle <= 34")
    sonde("check", path, "rain-drops <= 633", status=3)


def test_a_recording_without_it_gets_the_remedy(path, tmp_path):
    Recording(tmp_path / "dry.sonde").close()
    assert "record with --weather" in sonde("diff", path, tmp_path / "dry.sonde", "-m", "rain-drops", status=1).stderr


def test_the_exports_and_sql_take_it(path, tmp_path):
    def export(format):
        sonde("export", path, "-m", "rain-drops", "--format", format, "-o", tmp_path / format)
        return (tmp_path / format).read_bytes()

    assert sorted(export("folded").splitlines()) == [b"main;drizzle 34", b"main;storm 600"]
    assert sum(sum(profile["weights"]) for profile in json.loads(export("speedscope"))["profiles"]) == 634
    assert b"rain_drops" in gzip.decompress(export("pprof"))
    assert b"storm" in export("svg") and b"634" in export("callgrind")
    sql = "SELECT counter, sum(value) FROM counter_changes WHERE source = 'weather' GROUP BY 1"
    assert sonde("query", path, sql, "--csv").stdout.split()[1:] == ["dried,100", "fallen,734"]


@pytest.mark.sanitized
@pytest.mark.parametrize("flaw", [{"title": "\x1b[2J"}, {"meaning": "a <script>"}, {"remedy": "=1+1"}, {"unit": 9},
                                  {"basis": "fallen"}])
def test_a_metric_that_could_not_be_shown_safely_is_left_out(tmp_path, flaw):
    path = make(tmp_path / "odd.sonde", **flaw)
    assert "unknown metric" in sonde("top", path, "-m", "rain-drops", status=2).stderr
    assert own_figures(path, "-m", "cpu") == {"compute": 8 * MS}


def test_the_terminal_ui_takes_it(path):
    with terminal(sonde_line("view", path)) as window:
        window.wait_for("q Quit")
        window.press("m", "/", "rain", "Enter", until="Rain drops 634")
        window.wait_for(r"^▸ +600 .* storm")


def test_the_page_takes_it(path, driver):
    sonde("export", path, "-o", "report.html")
    page = Page(driver, "report.html")
    assert any("Rain drops" in tile and "634" in tile for tile in page.texts(".tile"))
    page.go("metric=rain-drops")
    assert page.total() == 634
