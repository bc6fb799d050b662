"""The HTML report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from pyfuzz.report.site import LINES_PER_PAGE
from tests.project import harness

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page()
        browser.close()


@pytest.mark.slow
def test_the_report_can_be_browsed(project, page):
    helper = (
        "\n" * LINES_PER_PAGE + "int half(int n) {\n  if (n > 1e9) // BUG\n    n = 0;\n return n; }"
    )
    project.write(f"{MARKUP}.c", helper)
    body = f'if (size < 3) abort(); /* {MARKUP}\n */ half(size); puts("{MARKUP}");'
    project.write("t.c", harness(body, "int half(int);"))
    project.fuzz("t.c", f"{MARKUP}.c", "-i", project.write(f"{MARKUP} \udcff", MARKUP), runs=500)
    assert project.text("cov", "out", "--html", "site").status == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    index = (project.root / "site/index.html").as_uri()
    page.goto(index)

    assert page.locator("figure polyline").count() == 2
    assert "abort" in page.inner_text("#findings")
    for first in (f"{MARKUP}.c", "t.c"):
        page.click("#files th:nth-child(2)")
        assert page.locator("#files td").first.inner_text() == first

    page.click("#blockers a")
    assert page.locator("tr:target.half").inner_text().endswith("1/2\t  if (n > 1e9) // BUG")
    assert page.locator("tr.miss").inner_text().endswith("n = 0;")
    page.click("tr:target td:nth-child(2) a")
    assert page.locator("tr:target a[download]").count() == 1

    for path in (project.root / "site").glob("*.html"):
        page.goto(path.as_uri())
        assert page.locator("img").count() == 0
    page.goto(index)
    page.click("#findings a")
    assert page.inner_text(".source").count(MARKUP) == 2

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert all(url.startswith("file:") for url in requests)


def test_only_an_earlier_report_is_replaced(project):
    words = ["cov", project.write("t.c", harness("")), "-i", "t.c", "--html"]
    project.write("mine/index.html", "mine")
    assert [project.text(*words, name).status for name in ("site", "site", "mine")] == [0, 0, 2]
    assert (project.root / "mine/index.html").read_text() == "mine"
