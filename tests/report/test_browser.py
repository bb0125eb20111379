from pathlib import Path

import pytest

from tests.report import samples
from tests.report.samples import HOSTILE

pytestmark = pytest.mark.browser

UNFOLD = "document.querySelectorAll('details').forEach(details => details.open = true)"
# The WCAG contrast of every piece of text against the nearest background behind it.
LOWEST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const rgba = colour => {
    pen.clearRect(0, 0, 1, 1); pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
    return [...pen.getImageData(0, 0, 1, 1).data];
  };
  const light = colour => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => {
    const c = colour[i] / 255;
    return sum + weight * (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const behind = node => {
    const colour = rgba(getComputedStyle(node).backgroundColor);
    return colour[3] ? colour : behind(node.parentElement);
  };
  return Math.min(...[...document.body.querySelectorAll(':not(title)')]
    .filter(node => [...node.childNodes].some(child => child.nodeType == 3 && child.data.trim()))
    .map(node => {
      const style = getComputedStyle(node);
      const ratio = light(rgba(node.tagName == 'text' ? style.fill : style.color)) / light(behind(node));
      return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture
def visit(browser):
    """Open a page's text as a file. The page's `noise` holds its other requests and its console's lines."""
    contexts = []

    def open_page(text, **options):
        path = Path("page.html").absolute()
        path.write_text(text, encoding="utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.noise = []
        page.on("request", lambda request: request.url == path.as_uri() or page.noise.append(request.url))
        page.on("console", lambda message: page.noise.append(message.text))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.mark.parametrize(("command", "copies"), [("audit", 1), ("audit", 2), ("tune", 1)])
def test_hostile_text_stays_text(visit, command, copies):
    # The renderer's elements follow the text's Markdown. Its own tests put them on trial.
    nodes = "[...document.querySelectorAll(':not(.vt *), .vt :is(script, img, a, [onmouseover])')]"
    skeleton = f"{nodes}.map(node => [node.tagName, node.getAttributeNames()])"
    # With the policy off, only the escaping is on trial.
    hostile = visit(samples.filled_with(HOSTILE, command, copies).to_html(), bypass_csp=True)
    plain = visit(samples.filled_with("plain words", command, copies).to_html())
    assert hostile.evaluate(skeleton) == plain.evaluate(skeleton)
    assert hostile.noise == []
    assert hostile.inner_text("h1").startswith("</title></style></svg><script>")


def test_the_policy_stops_a_script_that_got_in(visit):
    text = samples.audit().to_html().replace("<main>", "<main><script>document.title = 'ran'</script>")
    page = visit(text)
    assert page.title() != "ran"
    assert "Content Security Policy" in page.noise[0]


def test_the_page_works_offline_with_no_scripts(visit):
    page = visit(samples.audit().to_html(), java_script_enabled=False)
    assert page.locator(".sides del").first.inner_text() == "on Friday"
    assert page.locator(".sides ins").first.inner_text() == "some day"
    with page.expect_download() as pending:
        page.click("a[download$='leaderboard.csv']")
    assert len(Path(pending.value.path()).read_text(encoding="utf-8").splitlines()) == 77
    assert page.noise == []


def test_the_gauge_puts_the_dot_and_the_good_side_where_they_belong(visit):
    gauge = visit(samples.audit().to_html()).locator("#finding-3 .gauge")
    track, zone, dot = (gauge.locator(name).bounding_box() for name in (".track", ".zone", ".dot"))
    places = [zone["x"], zone["x"] + zone["width"], dot["x"] + dot["width"] / 2]
    assert [(x - track["x"]) / track["width"] for x in places] == pytest.approx([0.8, 1, 0.4], abs=0.01)


def test_heat_maps_and_probe_cases_stand_side_by_side(visit):
    page = visit(samples.audit().to_html())
    for pair in ("#finding-4 figure", "#finding-3 .sides >> nth=0 >> > div"):
        left, right = (part.bounding_box() for part in page.locator(pair).all())
        assert left["y"] == right["y"]


@pytest.mark.parametrize("text", [None, "W" * 400, "שלום עולם " * 30], ids=["usual", "unbroken", "hebrew"])
def test_a_phone_needs_no_sideways_scroll_and_keeps_plots_legible(visit, text):
    report = samples.filled_with(text) if text else samples.audit()
    page = visit(report.to_html(), viewport={"width": 375, "height": 700})
    page.evaluate(UNFOLD)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    boxes = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
    assert min(box["height"] for box in page.eval_on_selector_all("svg text", boxes)) >= 11
    assert all(
        box["width"] > 250 and box["right"] < 375 for box in page.eval_on_selector_all(".plot svg", boxes)
    )


@pytest.mark.parametrize(("scheme", "ink"), [("light", "rgb(26, 29, 33)"), ("dark", "rgb(233, 235, 238)")])
def test_all_text_has_enough_contrast(visit, scheme, ink):
    page = visit(samples.audit().to_html(), color_scheme=scheme)
    assert page.evaluate("getComputedStyle(document.body).color") == ink
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5


def test_print_is_light_and_shows_the_folded_cases(visit):
    page = visit(samples.audit().to_html(), color_scheme="dark")
    last_case_shows = "[...document.querySelectorAll('.case')].at(-1).checkVisibility()"
    assert not page.evaluate(last_case_shows)
    page.emulate_media(media="print")
    assert page.evaluate(last_case_shows)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_a_notebook_keeps_its_styles_and_links_stay_in_the_frame(visit):
    page = visit(f'<meta charset="utf-8"><h1>Notebook</h1>{samples.audit()._repr_html_()}')
    frame = page.frame_locator("iframe")
    size = "node => getComputedStyle(node).fontSize"
    assert (page.locator("h1").evaluate(size), frame.locator("h1").evaluate(size)) == ("32px", "28px")
    frame.locator(".trust").get_by_text("follow a change in the response").click()
    assert frame.locator(":target h3").inner_text() == "Response reversal"
    assert page.noise == []
