"""The review page, opened from disk in Chromium with the network off."""

import json
import os
import shutil

import pytest

from bgsub.outputs.event_table import COLUMNS
from bgsub.outputs.page import Entry, render_page
from tests.bgsub.outputs.recording import record, write_clip

pytestmark = pytest.mark.browser

ODD_NAME = '<img src=x onerror=alert(1)> "50%" #1?&amp; $data é<!--'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
PLAYING = "document.querySelector('video').currentTime > 0.1"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a folder's page, and fails the test at any error, alert, or use of the network."""
    faults, contexts = [], []

    def open_page(root, **device):
        contexts.append(browser.new_context(offline=True, locale="en-GB", **device))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        for kind in ("pageerror", "dialog"):
            page.on(kind, lambda fault: faults.append(fault))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r))
        page.goto((root / "index.html").as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Two cameras. The gate's first visit spans two files, and the yard's clip is re-encoded."""
    base = tmp_path_factory.mktemp("night")
    entries, state = [], None
    for hour, (name, span) in enumerate(
        [
            ("gate/a.mp4", (0, 5)),
            ("gate/b.mp4", (5, 7.5)),
            (f"yard/{ODD_NAME}.avi", (7, 9)),
            ("yard/quiet.mp4", (0, 2)),
        ]
    ):
        clip, folder = base / "in" / name, base / "out" / name[:-4]
        clip.parent.mkdir(parents=True, exist_ok=True)
        write_clip(clip, "mpeg4" if name.endswith("avi") else "libx264", span=span)
        os.utime(clip, (0, 1.7e9 - 3600 * hour))
        state = record(clip, folder, clips=True, after=state if hour == 1 else None).state()
        entries.append(Entry(str(clip), folder))
    entries.append(Entry(str(base / "in/yard/bad.mp4"), base / "out/yard/bad", "</script><b>cut"))
    (base / "out/index.html").write_text(render_page(base / "out", entries), "utf-8")
    return (base / "out").rename(base / "moved")


def wait_for(page, condition):
    page.wait_for_function(f"() => {condition}")


def test_it_lists_events_cameras_and_empty_and_failed_files_as_text(visit, night):
    page = visit(night)
    assert page.title() == "2 events"
    assert page.locator("#timelines h2").all_text_contents() == ["gate1 event", "yard1 event"]
    assert page.locator("#events .note").all_text_contents() == [
        f"yard/{ODD_NAME}.avi at 0:01",
        "gate/a.mp4 at 0:04",
    ]
    assert page.locator("#empty li").all_text_contents() == ["yard/quiet.mp4"]
    assert page.locator("#failed li").all_text_contents() == ["yard/bad.mp4: </script><b>cut"]
    assert page.locator("#events b").first.text_content().startswith("≈")
    wait_for(page, "[...document.images].every((image) => image.naturalWidth === 160)")


def test_it_sorts_and_filters(visit, night):
    page = visit(night)
    page.select_option("#order", "importance")
    assert page.locator("#events .note").first.text_content().startswith("gate/")
    page.select_option("#camera", "yard")
    assert page.locator("#events li").count() == 1


def test_the_keyboard_alone_plays_every_clip_and_all_its_parts(visit, night):
    page = visit(night)
    for _ in range(7):  # two timelines, two lists, two menus, and the first card
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    wait_for(page, PLAYING)
    page.keyboard.press("ArrowRight")
    wait_for(page, PLAYING + " && document.querySelector('video').src.includes('gate/a/')")
    assert page.evaluate("document.querySelector('video').duration") == pytest.approx(3, abs=0.3)
    page.evaluate("document.querySelector('video').playbackRate = 8")
    wait_for(page, PLAYING + " && document.querySelector('video').src.includes('gate/b/')")
    page.keyboard.press("Escape")
    wait_for(page, "document.activeElement.textContent.includes('gate/a.mp4')")


def test_on_a_phone_nothing_overflows_and_a_tap_on_the_timeline_plays(visit, night):
    page = visit(night, viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#timelines svg").first.tap()
    wait_for(page, PLAYING)
    assert "gate/a.mp4" in page.text_content("#caption")
    assert page.locator("#close").bounding_box()["y"] < 700 - 44


def test_5000_events_are_drawn_as_they_are_scrolled_to(visit, tmp_path):
    (tmp_path / "clips").mkdir()
    summary = {"time": 1.7e9, "is_estimate": False, "span": [0, 5e4], "left_out": {"clock": 1234}}
    (tmp_path / "clips/summary.json").write_text(json.dumps(summary))
    rows = [f"{n},1,2,{9 * n},{9 * n + 3},1,9,,0,1,{n % 4000},0" for n in range(1, 5001)]
    (tmp_path / "events.csv").write_text("\n".join([",".join(COLUMNS), *rows]))
    (tmp_path / "index.html").write_text(render_page(tmp_path, [Entry("0", tmp_path)]), "utf-8")
    page = visit(tmp_path)
    assert page.title() == "5,000 events"
    assert "1,234 clock" in page.text_content("#left-out")
    assert page.locator("*").count() < 2000
    first = page.locator("#events li").count()
    page.keyboard.press("End")
    wait_for(page, f"document.querySelectorAll('#events li').length > {first}")
    page.select_option("#order", "importance")
    assert page.locator("#events .note").first.text_content().endswith("at 599:51")
    page.locator("#events button").first.click()
    page.wait_for_selector("#problem")  # these events have no clips
