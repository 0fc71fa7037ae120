"""The report does not mislead, can be followed, and works on a phone, by keyboard and on paper.

One input holds every case, and a page is opened once for each kind of screen.
"""

import json

import pytest
from click.testing import CliRunner

from shp_trace.cli.main import cli
from tests.support.browser import first_cells, opened
from tests.support.streams import Stream, one_call
from tests.support.transcripts import PRICES, SESSION, family

LONG_FOLDER = "a-folder-with-a-name-much-longer-than-a-phone-is-wide"


def write_inputs(folder):
    stream = one_call(Stream("2025-01-10T00:00:00"), 1234.5, tree={"name": "dear"})
    one_call(stream.at("2025-09-10T00:00:00"), None, model="mystery", tree={"name": "unpriced"})
    crowd = stream.at("2026-05-10T00:00:00").tree("crowd", maxFanOut=99, maxTotalIterations=99)
    for n in range(45):
        crowd.child(f"worker{n}").call(0.01).end()
    crowd.child("quitter", description="Count the widgets").call(0.001).end(outcome="failed")
    crowd.child("culprit", grants=["tool:*"]).end()
    crowd.end()
    first = len(stream.records)
    for name, unfinished in (("twin-a", 3), ("twin-b", 1)):
        tree = stream.tree(name, maxConcurrency=9)
        for n in range(unfinished):
            tree.child(f"{name}-child{n}").call()
        tree.end()
    for record in stream.records[first:]:
        record["traceId"] = "ab" * 16
    cheap = stream.tree("cheap")
    for n in range(12):
        cheap.refuse(f"refused{n}")
    cheap.child("left").call(0.000002).end()
    cheap.child("right").call(0.000002).end()
    cheap.end()
    for n in range(8):
        one_call(stream, None, model=f"mystery{n}")
    stream.write(folder / "events.jsonl")
    family(folder)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_inputs(folder / LONG_FOLDER)
    (folder / "prices.toml").write_text(PRICES)
    (folder / "owners.csv").write_text("project,owner\napp,Platform\n")
    words = [folder / LONG_FOLDER, "--prices", folder / "prices.toml", "-o", folder / "r.html"]
    words += ["--owners", folder / "owners.csv"]
    result = CliRunner().invoke(cli, ["report", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder / "r.html"


@pytest.fixture(scope="module")
def desktop(browser, report):
    with opened(browser, report) as page:
        yield page


@pytest.fixture(scope="module")
def phone(browser, report):
    size = {"width": 390, "height": 800}
    with opened(browser, report, viewport=size, has_touch=True, is_mobile=True) as page:
        yield page


def card_of(page, words):
    """Open the one tree that the filter finds."""
    page.locator("#tree-list input").fill(words)
    link = page.locator("#tree-list a:visible")
    card = page.locator(link.get_attribute("href"))
    link.click()
    return card


def test_it_opens_with_what_explain_says_and_marks_what_is_not_sure(desktop, report, run):
    words = [report.parent / LONG_FOLDER, "--prices", report.parent / "prices.toml"]
    headline = run("explain", *words).stdout.splitlines()[0]
    assert desktop.inner_text("main").splitlines()[0] == headline
    assert headline.startswith("At least $1,234.97")
    owners = desktop.locator("#spend .table", has_text="By owner").locator("tbody tr")
    assert [" ".join(row.split()) for row in owners.all_inner_texts()] == [
        "(no owner) 62 ≥ $1,234.96",
        "Platform 4 $0.008",
    ]


def test_a_drivers_place_leads_to_its_agent_by_title_however_cheap(desktop):
    desktop.locator("#drivers a", has_text="quitter: Count the widgets").click()
    assert "Count the widgets" in desktop.inner_text(".tree .marked")
    desktop.go_back()
    desktop.wait_for_selector("#drivers .marked:focus")


def test_a_bar_is_one_month_wide_and_an_unpriced_month_is_marked(desktop):
    chart = desktop.locator("#over-time .chart")
    month = chart.evaluate("c => c._fullLayout.xaxis.l2p(1) - c._fullLayout.xaxis.l2p(0)")
    widths = chart.locator(".bars .point").evaluate_all("all => all.map(b => b.getBBox().width)")
    assert month / 2 < max(widths) <= month
    assert chart.evaluate("c => c.data.at(-1).x") == [8, 16]
    assert "unknown cost" in desktop.inner_text("#over-time .legend")


def test_a_charts_figures_can_be_read_by_keyboard(desktop):
    desktop.locator("#over-time summary").press("Enter")
    rows = desktop.locator("#over-time tbody tr").all_inner_texts()
    assert [" ".join(row.split()) for row in rows[:2]] == [
        "2025-01 (no owner) $1,234.50 1 $1,234.50",
        "2025-09 1 unknown",
    ]
    card = card_of(desktop, "dear")
    card.locator("summary").press("Enter")
    assert (
        card.locator("details tbody tr").inner_text().split() == "child test-model 2 s 1 s".split()
    )


def test_two_trees_of_one_trace_keep_their_own_findings(desktop):
    for name, count in (("twin-a", 3), ("twin-b", 1)):
        card = card_of(desktop, name)
        found = card.locator(".found tbody tr", has_text="unfinished").all_text_contents()
        assert len(found) == count
        assert all(name in text and "events.jsonl:" in text for text in found)
        assert f"{count} warning" in desktop.inner_text("#tree-list tbody tr:visible")
        link = desktop.locator("#findings tr", has_text=f"{name}-child0").locator("a").first
        assert link.get_attribute("href").startswith(f"#{card.get_attribute('id')}-agent-")


def test_a_transcripts_calls_are_ticks_within_their_agents(desktop):
    traces = card_of(desktop, SESSION).locator(".timeline").evaluate("chart => chart.data")
    (calls,) = [trace for trace in traces if trace["name"] == "model call"]
    assert (calls["type"], len(calls["x"])) == ("scatter", 4)
    ends = {
        row: base + length
        for trace in traces
        if trace["type"] == "bar"
        for row, base, length in zip(trace["y"], trace["base"], trace["x"], strict=True)
    }
    assert all(at <= ends[row] for at, row in zip(calls["x"], calls["y"], strict=True))


def test_a_findings_link_marks_its_agent_and_back_returns(desktop):
    desktop.locator("#findings input").first.fill("culprit")
    finding = desktop.locator("#findings tr", has_text="wider_child").first
    finding.locator("a").click()
    marked = desktop.locator(".marked")
    assert "culprit" in marked.inner_text()
    assert 0 < marked.bounding_box()["y"] < desktop.viewport_size["height"]
    assert desktop.locator(".tree:has(.marked) .shapelayer path").count() == 1
    desktop.go_back()
    desktop.wait_for_selector("#findings .marked:focus")
    assert "wider_child" in marked.inner_text()
    assert 0 < finding.bounding_box()["y"] < desktop.viewport_size["height"]


def test_what_is_left_out_links_to_its_findings(desktop):
    desktop.locator("#caveats a", has_text="9 unpriced_spend findings").click()
    assert "mystery" in desktop.inner_text("#findings .marked")


@pytest.mark.parametrize("words", [SESSION, SESSION.replace("-", ""), "Explore", "agent-a2.jsonl"])
def test_the_filter_finds_a_tree_by_id_agent_or_file(desktop, words):
    assert "Plan" in card_of(desktop, words).inner_text()


def test_a_cheap_trees_boxes_have_names_and_amounts(desktop):
    boxes = card_of(desktop, "cheap").locator(".slice").all_inner_texts()
    assert [box.split() for box in boxes] == [
        ["cheap", "$0.000004"],
        ["left", "$0.000002"],
        ["right", "$0.000002"],
    ]


def test_zoom_has_a_hint_buttons_and_a_reset(desktop):
    card = card_of(desktop, "crowd")
    assert "drag" in card.locator(".hint").inner_text()

    def press(name):
        card.get_by_role("button", name=name).press("Enter")
        return card.locator(".timeline").evaluate("chart => chart.layout.xaxis.range")

    start, end = press("Reset")
    closer = press("Zoom in")
    assert closer[1] - closer[0] == pytest.approx((end - start) / 2)
    assert press("Later")[1] == pytest.approx(end)
    assert press("Reset") == pytest.approx([start, end])


def test_headers_show_that_they_sort_and_show_all_keeps_the_focus(desktop):
    table = desktop.locator(".table", has_text="Coverage")
    sign = table.locator("th button").first.evaluate("b => getComputedStyle(b, '::after').content")
    assert "↕" in sign
    table.get_by_role("button", name="Show all").press("Enter")
    assert desktop.evaluate("document.activeElement.sectionRowIndex") == 6


def test_print_has_every_row_and_tree_whatever_the_screen_shows(browser, report):
    with opened(browser, report) as page:
        page.locator("#findings input").first.fill("culprit")
        assert page.locator(".tree:visible").count() == 3
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        assert page.locator(".tree:visible .timeline.js-plotly-plot").count() == 15
        findings = page.locator("#findings .table").first
        assert findings.locator("h3").inner_text() == f"{len(first_cells(findings))} findings"
        assert len(first_cells(findings)) > 10
        hidden = "rows => rows.filter(r => !r.closest('.on-screen') && !r.checkVisibility()).length"
        assert page.locator("tr").evaluate_all(hidden) == 0


def test_the_only_tree_can_be_opened_again_and_its_top_agent_has_one_name(browser, run, tmp_path):
    stream, ids = Stream(), {"traceId": "c" * 32, "spanId": "d" * 16}
    stream.add("turn.start", ids, {})
    stream.add("usage", ids | {"spanId": "e" * 16, "parentSpanId": "d" * 16}, {"costUSD": 1})
    path = stream.write(tmp_path / "e.jsonl")
    run("report", path, "-o", tmp_path / "r.html")
    assert all("unnamed agent" in run(name, path).stdout for name in ("spend", "tree", "audit"))
    assert json.loads(run("spend", path, "--format", "json").stdout)[0]["agent"] is None
    with opened(browser, tmp_path / "r.html") as page:
        for part in ("#spend", "#findings", "#tree-list", ".tree h3", ".agents"):
            assert "unnamed agent" in page.inner_text(part)
        page.get_by_role("button", name="Close").click()
        assert not page.is_visible(".tree")
        page.locator("#tree-list a").click()
        assert page.is_visible(".tree .timeline svg")


def test_on_a_phone_nothing_is_off_screen_clipped_or_squeezed(phone):
    card_of(phone, "crowd")
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    misfits = """cells => cells.filter(c => c.getBoundingClientRect().right > 390
        || c.scrollWidth > c.clientWidth + 1).map(c => c.textContent)"""
    assert phone.locator("td.number:visible, .amount:visible").evaluate_all(misfits) == []
    widths = "paths => paths.map(path => path.getBoundingClientRect().width)"
    paths = phone.locator("td code:visible", has_text=LONG_FOLDER)
    assert min(paths.evaluate_all(widths)) > 200
    for figure in phone.locator("figure:has(.legend):visible").all():
        legend, chart = (figure.locator(part).bounding_box() for part in (".legend", ".chart"))
        assert legend["y"] + legend["height"] <= chart["y"]


def test_on_a_phone_a_swipe_over_the_timeline_scrolls(phone):
    chart = card_of(phone, "crowd").locator(".timeline")
    chart.evaluate("chart => chart.scrollIntoView()")
    state = "chart => [scrollY, chart.layout.xaxis.range]"
    top, zoom = chart.evaluate(state)
    finger = phone.context.new_cdp_session(phone)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
        point = {"x": 200 + 10 * step, "y": 500 - 40 * step}
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function(f"() => scrollY > {top + 100}")
    assert chart.evaluate(state)[1] == zoom
