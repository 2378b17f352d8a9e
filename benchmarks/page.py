"""The page on a library of 100,000 faces, in headless Chromium."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import numpy as np
from common import COMMAND, list_held_out, print_table
from library import create_library, name_people
from playwright.sync_api import sync_playwright
from speed import write_group_photos

SCREENS = {
    "People": "people",
    "The commonest person": "people/first",
    "Photos": "photos",
    "Photos of one person": "photos?name=first",
    "Library": "library",
    "A large unnamed group": "library/3",
    "Faces in no group": "library/ungrouped",
    "Review": "library/review",
}
IS_SHOWN = """[...document.querySelectorAll('main img')].some(image => image.naturalWidth)
    || document.querySelector('main .empty')"""
COUNT_ELEMENTS = """async () => {
    let count = 0;
    for (let step = 0; step <= 20; step++) {
        scrollTo(0, document.body.scrollHeight * step / 20);
        await new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)));
        count = Math.max(count, document.querySelectorAll('main *').length);
    }
    return count;
}"""


def time_screen(browser, link, route, is_new_tab):
    """Seconds to the first picture, and the most elements while scrolling through the screen."""
    with browser.new_context(viewport={"width": 1200, "height": 760}, bypass_csp=True) as context:
        page = context.new_page()
        if not is_new_tab:
            page.goto(f"{link}#/camera")
            page.get_by_text("The camera is off").evaluate("title => title.parentElement.remove()")
        started = perf_counter()
        page.goto(f"{link}#/{route}", wait_until="commit")
        page.wait_for_function(f"() => Boolean({IS_SHOWN})")
        seconds = perf_counter() - started
        element_count = page.evaluate(COUNT_ELEMENTS) if is_new_tab else 0
    sleep(1)  # The server finishes the thumbnails that were asked for.
    return seconds, element_count


def time_screens(gallery):
    command, rows = [*COMMAND, "serve", gallery.path, "--port", "0"], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        link = server.stdout.readline().strip()
        sleep(10)  # It reads the library as it starts.
        try:
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                for title, route in SCREENS.items():
                    times = [time_screen(browser, link, route, False)[0] for _ in range(3)]
                    in_new_tab, element_count = time_screen(browser, link, route, True)
                    gallery.ignore(30 + len(rows))
                    after_change = time_screen(browser, link, route, True)[0]
                    rows.append((title, np.median(times), in_new_tab, after_change, element_count))
        finally:
            server.terminate()
    header = [
        "Screen",
        "By a link, s",
        "In a new tab, s",
        "The same, after a change, s",
        "Elements",
    ]
    print_table("The page, with 100,000 faces", header, rows)


def time_page(data):
    with TemporaryDirectory() as name:
        paths, root = list_held_out(data, "lfw")[0], Path(name).resolve()
        write_group_photos(paths, root, 1, 6)
        gallery, people = create_library(data, root, 100_000, (root / "0.jpg").read_bytes())
        gallery.scan()
        name_people(gallery, people, paths)
        time_screens(gallery)


SUITES = [time_page]
