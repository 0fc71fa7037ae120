"""Opens reports in Chromium."""

from contextlib import contextmanager


@contextmanager
def opened(browser, path, **options):
    """Fails on any console message, dialog, or request beyond the file itself."""
    page, events = browser.new_page(offline=True, **options), []
    page.set_default_timeout(60_000)
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on(
        "request", lambda request: request.url.startswith(path.as_uri()) or events.append(request)
    )
    page.goto(path.as_uri())
    page.wait_for_selector("body.ready")
    yield page
    page.close()
    assert events == []


def first_cells(table):
    return table.locator("tbody td:first-child:visible").all_inner_texts()
