"""The report, in a real browser."""

import hashlib

import pytest

from benchmarks.generate import Trees, write
from tests.support.browser import first_cells, opened
from tests.support.sessions import working
from tests.support.sessions import write as writing
from tests.support.streams import Stream, one_call

HOSTILE = "</script></template><img src=x onerror=alert(1)><a href='http://127.0.0.1:9'>{{7*7}}</a>"


def test_the_demos_report_shows_its_figures_and_how_to_make_it_again(browser, demo, ask):
    with opened(browser, demo / "report.html") as page:
        total = ask("summary", demo / "events.jsonl")["total_usd"]
        assert page.inner_text("#total .big") == f"${total}"
        assert page.locator(".icicle .slice").count() >= 7
        assert page.locator(".timeline .point").count() > 15
        assert page.locator(".matrix td.dropped").count() > 5
        text = page.inner_text("main")
        assert hashlib.sha256((demo / "events.jsonl").read_bytes()).hexdigest() in text
        assert all(part in text for part in ("budget_usd", "genai-prices", "shp-trace report"))


def test_it_shows_what_was_touched_and_judges_that_by_a_policy(browser, run, tmp_path):
    logs = working(["git status && git push", writing(f"/etc/{HOSTILE}")]).write(tmp_path)
    (tmp_path / "policy.toml").write_text('deny = ["Shell(git push)", "Write(/etc)"]')
    run("report", logs, "--policy", tmp_path / "policy.toml", "-o", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        touched = page.inner_text("#touched")
        assert "git (push, status)" in touched and "<img src=x onerror=alert(1)>" in touched
        assert page.locator("#findings tr", has_text="violation").count() == 2
        assert page.locator("main img").count() == 0
        assert "--policy" in page.inner_text("#inputs")


def test_tables_sort_and_filter(browser, demo):
    with opened(browser, demo / "report.html") as page:
        table = page.locator(".table", has_text="By agent")
        by_spend = first_cells(table)
        table.get_by_role("button", name="Agent").click()
        assert first_cells(table) == sorted(by_spend) != by_spend
        table.get_by_role("button", name="Spend").click()
        assert first_cells(table) == by_spend
        table.get_by_role("searchbox").fill("TEST")
        assert first_cells(table) == ["tester"]


def test_dark_is_dark_and_print_is_not(browser, demo):
    def lightness(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0])

    with opened(browser, demo / "report.html", color_scheme="dark") as page:
        assert lightness(page) < 40
        page.emulate_media(media="print")
        assert lightness(page) == 255


def test_users_text_stays_text(browser, run, tmp_path):
    stream = one_call(Stream("2026-03-01T00:00:00"), tree={"labels": {HOSTILE: "x"}})
    tree = stream.at("2026-03-03T00:00:00").tree(
        HOSTILE, project=HOSTILE, labels={HOSTILE: HOSTILE}
    )
    tree.child(HOSTILE, grants=[HOSTILE], guards=[HOSTILE]).call(model=HOSTILE).tool(HOSTILE)
    tree.refuse(HOSTILE, HOSTILE, reason=HOSTILE, outcome="refused")
    run("report", stream.write(tmp_path / "<b>.jsonl"), "-o", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("main img, main b, main a:not([href^='#'])").count() == 0
        assert page.inner_text("main").count(HOSTILE) > 8
        assert page.locator("td.wider").count() == 1
        assert "</script>" in page.locator("#over-time .legend").text_content()


def test_other_programs_logs_say_what_is_left_out(browser, run, samples, tmp_path):
    run("report", samples, "-o", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert page.inner_text("#total .big").startswith("about $")
        assert "'demo-large' has no price" in page.inner_text("#caveats")
        for link in page.locator("a[href^='#tree-']").all()[:20]:
            link.evaluate("link => link.click()")
        assert "Not recorded" in page.inner_text("#cards")


def test_an_empty_range_still_makes_a_report(browser, run, demo, tmp_path):
    run("report", demo / "events.jsonl", "--until", "2001-01", "-o", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert page.inner_text("#total .big") == "$0.00"


@pytest.mark.parametrize("trees", [300, pytest.param(10_000, marks=pytest.mark.integration)])
def test_many_trees_stay_small_and_say_what_is_left_out(browser, run, tmp_path, trees):
    seeded = Trees(1)
    write(tmp_path / "many.jsonl", (record for _ in range(trees) for record in seeded.tree()))
    stream = Stream()
    stream.tree("cheap but guilty").child(grants=["tool:*"])
    run(
        "report",
        tmp_path / "many.jsonl",
        stream.write(tmp_path / "e.jsonl"),
        "-o",
        tmp_path / "r.html",
    )
    assert (tmp_path / "r.html").stat().st_size < 10**7
    with opened(browser, tmp_path / "r.html") as page:
        table = page.locator(".table", has_text="The dearest and the flagged")
        table.get_by_role("button", name="Show all").click()
        assert (
            f"Left out: {trees + 1 - len(first_cells(table)):,} cheaper trees"
            in page.inner_text("main")
        )
        table.get_by_role("link", name="cheap but guilty").click()
        assert page.locator("#cards td.wider").count() == 1
