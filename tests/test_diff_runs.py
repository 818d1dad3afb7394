"""sonde diff with several recordings a side, and what it says about noise in each of its formats."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from browser import Page
from harness import sonde, sonde_json
from synthetic import MS, Recording

pytestmark = pytest.mark.sanitized

UNKNOWN = "variation between runs is unknown"


def run_of(name, warning=None, **milliseconds):
    """A recording with so many samples that their own error is about a thousandth."""
    with Recording(Path(f"{name}.sonde")) as r:
        for function, time in milliseconds.items():
            r.add(f"main;{function}", cpu=time * MS, cpu_samples=time * 10_000, allocs=7, allocated=70)
        if warning:
            r.insert("notice", kind="lost", affects="cpu", severity="warning", message=warning)
    return f"{name}.sonde"


@pytest.fixture
def sides():
    """`jittery` falls by a third in the mean, but no more than it varies. `steady` really grows by a tenth."""
    before = [run_of("a1", jittery=300, steady=100), run_of("a2", jittery=600, steady=101, rare=30),
              run_of("a3", jittery=450, steady=99)]
    after = [run_of("b1", jittery=200, steady=110), run_of("b2", jittery=400, steady=111),
             run_of("b3", jittery=300, steady=109)]
    return [*before, "--vs", *after]


def rows_of(*arguments):
    return {row["name"]: row for row in sonde_json("diff", *arguments)["rows"]}


def test_the_spread_of_the_runs_decides_what_is_noise(sides):
    rows = rows_of(*sides, "-m", "cpu")
    assert list(rows)[:3] == ["steady", "jittery", "rare"]
    assert [rows["jittery"][key] for key in ("before", "after", "noise")] == [450 * MS, 300 * MS, True]
    assert rows["jittery"]["margin"] == pytest.approx(2.776 * ((150 ** 2 + 100 ** 2) / 3) ** .5 * MS)
    assert (rows["steady"]["delta"], rows["steady"]["noise"]) == (10 * MS, False)
    assert (rows["rare"]["before"], rows["rare"]["noise"]) == (10 * MS, True)
    result = sonde_json("diff", *sides, "-m", "cpu")
    assert result["run_variation"] == "measured"
    assert [each["total"] / MS for each in result["before"]["recordings"]] == [400, 731, 549]
    text = sonde("diff", *sides, "-m", "cpu").stdout
    assert "~-150" in text and "means of 3 and 3" in text and UNKNOWN not in text


def test_a_note_that_holds_for_every_recording_is_said_once_a_side(sides):
    assert sonde("diff", *sides, "--ignore", "absent").stderr.count("matches no function") == 2


def test_a_side_with_one_recording_takes_the_spread_of_the_other(sides):
    rows = rows_of(*sides[:5], "-m", "cpu")
    assert rows["steady"]["margin"] == pytest.approx(4.303 * (4 / 3) ** .5 * MS)
    assert not rows["steady"]["noise"] and rows["jittery"]["noise"]


def test_many_runs_take_t_from_beyond_the_table():
    runs = [run_of(f"r{number}", work=100 + 10 * (number % 2) + number // 8) for number in range(16)]
    margin = rows_of(*runs[:8], "--vs", *runs[8:], "-m", "cpu")["work"]["margin"]
    assert margin == pytest.approx(2.145 * (16 * 25 / 14 / 4) ** .5 * MS, rel=1e-3)


def test_equal_exact_runs_have_no_margin(sides):
    result = sonde_json("diff", "a1.sonde", "a3.sonde", "--vs", "a2.sonde", "-m", "allocs")
    assert (result["delta"], result["margin"], result["noise"]) == (7, 0, False)


@pytest.mark.parametrize("format", ["table", "json", "csv", "markdown", "svg", "html"])
def test_with_one_a_side_the_variation_of_times_is_said_to_be_unknown(sides, format):
    def says_so(metric):
        result = sonde("diff", "a1.sonde", "b1.sonde", "-m", metric, "-f", format)
        return UNKNOWN in result.stdout + result.stderr

    assert says_so("cpu") and not says_so("allocs")


def test_a_partial_side_is_named_in_every_format_and_stays_text():
    arguments = "diff", run_of("whole", work=5), run_of("cut", "<b>x</b> lost samples", work=5), "-m", "cpu"
    text = sonde(*arguments).stdout
    assert "After, cpu is partial" in text and "Nothing changed" not in text
    assert json.loads(sonde(*arguments, "--json").stdout)["after"]["standing"]["kind"] == "partial"
    assert "\\<b\\>x" in sonde(*arguments, "--markdown").stdout
    assert "<b>x</b> lost" in "".join(ElementTree.fromstring(sonde(*arguments, "-f", "svg").stdout).itertext())


@pytest.mark.parametrize("arguments, words", [
    ("a1 a2 b1", "--vs"), ("a1 a2 --vs", "both sides"), ("--vs a1 a2", "both sides"), ("a1 ./a1 --vs b1", "twice")])
def test_unclear_sides_are_refused(sides, arguments, words):
    paths = [word if word == "--vs" else f"{word}.sonde" for word in arguments.split()]
    assert words in sonde("diff", *paths, status=2).stderr


def test_the_svg_colours_only_real_changes(sides):
    picture = ElementTree.fromstring(sonde("diff", *sides, "-m", "cpu", "--ignore", "rare", "-f", "svg").stdout)
    boxes = {box[0].text.split()[0]: box for box in picture.find("{*}g")}
    assert (boxes["steady"][1].get("class"), boxes["jittery"][1].get("class")) == ("more", "same")
    assert "within noise" in boxes["jittery"][0].text and "--ignore rare" in "".join(picture.itertext())


def test_the_page_has_the_marks_of_the_table_and_shows_the_filters(sides, driver):
    sonde("diff", *sides, "-m", "cpu", "--ignore", "rare", "-o", "runs.html")
    sonde("diff", "a1.sonde", "b1.sonde", "-m", "cpu", "-o", "one.html")
    page = Page(driver, "runs.html")
    assert "--ignore rare" in page.texts(".chip")
    assert "~" in page.texts(".tile")[2] and "within noise" in page.texts(".tile")[2]
    page.go("view=functions")
    steady, jittery, _ = page.texts("tbody tr")
    assert "steady" in steady and "+10" in steady and "~" not in steady
    assert "jittery" in jittery and "~" in jittery
    assert any(UNKNOWN in remark for remark in Page(driver, "one.html").texts(".remark"))
