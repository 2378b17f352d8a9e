"""The page, end to end in headless Chromium. With SCREENSHOTS=FOLDER, each screen is saved."""

import base64
import io
import os
import re
import shutil
import zipfile
from contextlib import closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import facespan as fs
from facespan.library import catalog, scanning

pytestmark = pytest.mark.slow
built_in = pytest.mark.parametrize("either", ["built-in"], indirect=True)
with_models = pytest.mark.parametrize("either", ["models"], indirect=True)
WIDE, PHONE = {"width": 1200, "height": 760}, {"width": 360, "height": 720}
MARKUP = '<img src=x onerror="alert(1)">/#%'
expect.set_options(timeout=30_000)


def encode_jpeg(picture):
    picture.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


@pytest.fixture(scope="module")
def browser(scene, tmp_path_factory):
    """Its fake camera shows person 1, moving a little."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    video = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
    frames = (scene((1, 4, 220 + abs(x), 240, 2, 0), size=(640, 480)) for x in range(-30, 30))
    video.write_bytes(b"".join(map(encode_jpeg, frames)))
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video}"]
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=flags)) as browser,
    ):
        yield browser


@pytest.fixture
def visit(serve, browser):
    """Opens a screen. Any script error, alert or request to elsewhere fails the test."""
    page, faults = browser.new_context(viewport=WIDE).new_page(), []

    def go(screen="", **options):
        page.server = server = serve(**options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "console",
            lambda line: re.search("Policy|Error:", line.text) and faults.append(line.text),
        )
        page.on("request", lambda item: item.url.startswith(server.link) or faults.append(item.url))
        page.goto(f"{server.link}#/{screen}")
        return page

    yield go
    page.context.close()
    assert faults == []


@pytest.fixture
def party(scene):
    people = (1, 5, 100, 160, 1.2, 0), (4, 5, 250, 160, 1.2, 0), (20, 0, 400, 160, 1.2, 0)
    return encode_jpeg(scene(*people))


def save_screenshot(page, title):
    """Nothing is wider than the screen, and every control has a name."""
    unnamed = """[...document.querySelectorAll('button, a, select, input:not([hidden])')].filter(
        each => !(each.ariaLabel || each.textContent || each.labels?.length ||
            each.firstChild?.alt))"""
    for size in (PHONE, WIDE):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert page.evaluate(f"{unnamed}.length") == 0
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(300)
            page.screenshot(path=Path(folder) / f"{title}-{size['width']}.png")


def drop(page, **files):
    page.evaluate(
        """files => {
            const dataTransfer = new DataTransfer();
            for (const [name, text] of Object.entries(files)) {
                const bytes = Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
                dataTransfer.items.add(new File([bytes], `${name}.jpg`));
            }
            document.body.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
        }""",
        {name: base64.b64encode(content).decode() for name, content in files.items()},
    )


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def activate(page, role, name, key="Enter"):
    """By keyboard alone."""
    expect(target := page.get_by_role(role, name=name, exact=role == "button").last).to_be_visible()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press(key)
        page.keyboard.press("Tab")
    pytest.fail(f"{name} cannot be reached")


def list_stems(faces):
    return sorted(Path(face.path).stem for face in faces)


def expect_text(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def people(tmp_path):
    return {person.name: person.photos for person in fs.Gallery(tmp_path / "g").people()}


def test_first_enrollment(visit, portrait, party, scene, tmp_path):
    page = visit()
    expect_text(page, "Nobody is enrolled yet")
    save_screenshot(page, "people-empty")
    drop(
        page,
        alone=encode_jpeg(portrait(4, 0)),
        party=party,
        wall=encode_jpeg(scene()),
        notes=b"text",
    )
    dialog = page.get_by_role("dialog")
    expect_text(dialog, "No face was found"), expect_text(dialog, "notes.jpg: not an image")
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    expect_text(dialog, "Pick the right face")
    assert not (tmp_path / "g").exists()
    dialog.get_by_label("Face 2").check()
    save_screenshot(page, "enrol")
    press(dialog, "Enrol")
    expect_text(page, f"Enrolled 2 photos of {MARKUP}.")
    assert [item.name for item in fs.Gallery(tmp_path / "g").identify(party)] == [
        None,
        MARKUP,
        None,
    ]
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    with page.expect_file_chooser() as chooser:
        press(page, "Add photos")
    portrait(4, 1).save(tmp_path / "more.pgm")  # No browser can show one.
    chooser.value.set_files(tmp_path / "more.pgm")
    expect(dialog).to_be_visible()
    page.keyboard.press("Enter")
    expect_text(page, "3 enrolled photos")
    expect(page.get_by_alt_text("more.pgm")).to_have_js_property("naturalWidth", 200)


@built_in
def test_corrections_by_keyboard(visit, pair, tmp_path):
    page = visit()
    dialog, keys, tab_to = page.get_by_role("dialog"), page.keyboard, partial(activate, page)
    expect_text(page, "2 people")
    save_screenshot(page, "people")
    tab_to("link", "Bo")
    tab_to("button", "Erase Photo 5")
    save_screenshot(page, "confirm")
    keys.press("Enter")  # The focus starts on Cancel.
    expect(dialog).to_have_count(0)
    assert people(tmp_path) == {"Ада": 4, "Bo": 4}
    tab_to("button", "Erase Photo 5"), tab_to("button", "Erase")
    expect_text(page, "3 enrolled photos")
    tab_to("button", "Rename or merge")
    keys.type("Bea\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Bea")
    tab_to("button", "Rename or merge")
    keys.type("ада\n")
    expect_text(page, "Merge Bea into Ада?")
    assert people(tmp_path) == {"Ада": 4, "Bea": 3}
    tab_to("button", "Merge")
    expect_text(page, "7 enrolled photos")
    tab_to("button", "Erase")
    expect_text(dialog, "Erase Ада?")
    tab_to("button", "Erase")
    expect_text(page, "Nobody is enrolled yet")
    assert people(tmp_path) == {}


@built_in
def test_page_reflects_external_changes_and_disconnection(visit, pair, cli):
    page = visit()
    expect_text(page, "Bo")
    cli("rename", "g", "Bo", "Bea")
    expect_text(page, "Bea")
    page.route("**/api/**", lambda route: route.abort())
    expect_text(page, "The server does not answer")
    page.get_by_role("link", name="Library").click()
    expect_text(page, "Something went wrong")
    save_screenshot(page, "error")
    page.unroute("**/api/**")
    press(page, "Try again")
    expect_text(page, "Sorting a library needs the pretrained models")
    save_screenshot(page, "library-no-models")
    press(page, "Fetch the models (39 MB)")
    expect(page.get_by_role("alert")).to_contain_text("could not be fetched")


@built_in
def test_models_are_added(visit, pair, request):
    request.getfixturevalue("models")
    page = visit("library")
    press(page, "Use the models")
    expect(page.get_by_role("button", name="Scan")).to_be_visible()
    assert pair.info().networks


def test_long_list_is_virtualized(visit, format_1, orl, tmp_path):
    format_1({f"Person {index}": [crop] for index, crop in enumerate(orl.images)}).rename(
        tmp_path / "g"
    )
    fs.Gallery(tmp_path / "g").rename("Person 0", "José")
    page = visit()
    tiles = page.locator(".tile")
    expect_text(page, "Person 1")
    save_screenshot(page, "people-many")
    for _ in range(100):  # The grid may still be adapting to the window's new size.
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        page.wait_for_timeout(200)
        if page.get_by_text("Person 399").count():
            break
    expect_text(page, "Person 399")
    assert tiles.count() < 100
    position = page.evaluate("scrollY")
    page.get_by_role("link", name="Person 398").click()
    expect_text(page, "1 enrolled photo")
    page.go_back()
    expect_text(page, "Person 399")
    assert page.evaluate("scrollY") == pytest.approx(position, abs=60) and position > 5000
    page.get_by_label("Search people").fill("jose")
    expect(tiles).to_have_count(1)


def test_sorting_a_library(visit, album, tmp_path, monkeypatch):
    go_on, read = Event(), scanning.FileAnalyzer.__call__
    monkeypatch.setattr(
        scanning.FileAnalyzer,
        "__call__",
        lambda reader, job: (job[0].path.endswith("6-1.jpg") and go_on.wait(60), read(reader, job))[
            1
        ],
    )
    album([1], range(6)), album([4], range(4))
    (album([6], range(2)) / "broken.jpg").write_bytes(b"")
    page = visit("library", min_face=70)
    dialog, folder = page.get_by_role("dialog"), page.get_by_label("A folder")
    folder.fill(str(tmp_path / "typo"))
    press(page, "Scan")
    expect_text(page, "no such file or folder")
    folder.fill(f'"{tmp_path / "album"}"')
    press(page, "Scan")
    expect_text(page, "Read 11 of 13 photos")
    save_screenshot(page, "library-scanning")
    go_on.set()
    expect_text(page, "3 unnamed groups"), expect_text(page, "1 file could not be read")
    save_screenshot(page, "library")

    page.get_by_role("link", name="Group 2").click()
    page.get_by_label("Select 4-3.jpg").check()
    save_screenshot(page, "group")
    press(page, "Not this person")
    expect_text(page, "3 faces, the least sure last")
    page.get_by_label("Name of group 2").fill("Bo")
    press(page, "Name")
    expect(page.get_by_role("heading", level=1)).to_have_text("Bo")
    expect_text(page, "3 faces, the least sure last")

    page.get_by_role("navigation").get_by_text("Library").click()
    page.get_by_label("Name of group 1").fill("Ada")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Name of group 3")).to_be_focused()
    press(page, "Ignore")
    expect_text(page, "0 unnamed groups")
    page.get_by_role("link", name="Ignored groups").click()
    expect_text(page, "Group 3")
    save_screenshot(page, "ignored")
    press(page, "Stop ignoring")
    expect_text(page, "No group is ignored")

    page.goto(f"{page.server.link}#/people/Ada")
    expect_text(page, "6 faces, the least sure last")
    save_screenshot(page, "person")
    press(page, "Open 1-2.jpg")
    expect(dialog.locator(".box")).to_have_text("Ada")
    save_screenshot(page, "photo")
    dialog.get_by_label("Name of face 1").fill("Cy")
    press(dialog, "Name face 1")
    expect(dialog.locator(".box")).to_have_text("Cy")
    press(dialog, "Close")
    expect_text(page, "5 faces, the least sure last")
    gallery = fs.Gallery(tmp_path / "g")
    assert [Path(face.path).name for face in gallery.find("Cy")] == ["1-2.jpg"]
    assert sorted(Path(face.path).stem for face in gallery.find("Bo")) == ["4-0", "4-1", "4-2"]

    page.get_by_role("navigation").get_by_text("Library").click()
    press(page, "Drop"), press(dialog, "Drop")
    expect_text(page, "Dropped")
    assert gallery.folders() == []


@with_models
def test_identify_screen(visit, pair, party, scene, tmp_path):
    (tmp_path / "sample.jpg").write_bytes(party)
    page = visit(sample=tmp_path / "sample.jpg")
    boxes = page.locator(".box")
    expect(boxes).to_have_text(["Ада", "Bo", "Unknown 3"])
    expect_text(page, "Not alike enough to anyone enrolled")
    save_screenshot(page, "try")
    photo, box = page.locator(".stage").bounding_box(), boxes.nth(1).bounding_box()
    center = (box["x"] + box["width"] / 2 - photo["x"]) / photo["width"]
    left, _, right, _ = pair.identify(party)[1].box
    assert center == pytest.approx((left + right) / 2 / 480, abs=0.005)
    press(page, "Enrol face 3")
    expect(page.get_by_label("Face 3", exact=True)).to_be_checked()
    page.keyboard.type("Cy\n")
    expect(boxes).to_have_text(["Ада", "Bo", "Cy"])
    page.get_by_role("link", name="Cy").click()
    expect_text(page, "1 enrolled photo")
    page.go_back()
    expect(boxes).to_have_text(["Ада", "Bo", "Cy"])
    drop(page, wall=encode_jpeg(scene()), party=party, cut=party[:900])
    expect_text(page, "No face was found")
    expect(boxes).to_have_count(3)
    expect(page.get_by_role("alert")).to_contain_text("cut.jpg: truncated")


def test_camera(visit, either, tmp_path):
    page = visit("camera")
    press(page, "Start the camera")
    expect_text(page, "may not use the camera")
    save_screenshot(page, "camera-refused")
    page.context.grant_permissions(["camera"])
    press(page, "Start the camera")
    expect_text(page, "Nobody is enrolled yet")
    press(page, "Enrol whoever is here")
    page.get_by_role("dialog").get_by_label("Name").fill("Ada")
    page.keyboard.press("Enter")
    expect(page.locator(".box")).to_have_text("Ada")
    save_screenshot(page, "camera")
    assert people(tmp_path) == {"Ada": 1}
    # The face is left of the middle, and the picture is a mirror's.
    assert page.evaluate("parseFloat(document.querySelector('.box').style.left)") > 45
    track = page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    page.get_by_role("link", name="People").click()
    expect_text(page, "1 person")
    for _ in range(100):
        if track.evaluate("each => each.readyState") == "ended":
            return
        page.wait_for_timeout(100)
    pytest.fail("The camera stayed on")


@built_in
def test_another_site_can_neither_read_nor_change_even_with_the_link(serve, browser, pair):
    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200), self.send_header("Content-Type", "text/html")
            self.end_headers(), self.wfile.write(b"<body>")

    link = serve().link
    with HTTPServer(("127.0.0.1", 0), Site) as site, closing(browser.new_context()) as context:
        Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        (ours := context.new_page()).goto(link)
        expect_text(ours, "Bo")
        (page := context.new_page()).goto(f"http://127.0.0.1:{site.server_port}")
        outcomes = page.evaluate(
            """async link => {
                const body = JSON.stringify({ names: ['Bo'] }), method = 'POST';
                const headers = { 'Content-Type': 'application/json' };
                const image = Object.assign(new Image(), { src: `${link}api/photos/1` });
                const tries = await Promise.allSettled([
                    fetch(`${link}api/people`),
                    image.decode(),
                    fetch(`${link}api/remove`, { method, body, headers }),
                    fetch(`${link}api/remove`, { method, body, mode: 'no-cors' }),
                ]);
                return tries.map(each => each.status);
            }""",
            link,
        )
        site.shutdown()
    assert outcomes == ["rejected"] * 4
    assert len(pair.people()) == 2


@pytest.fixture
def family(album, scene, tmp_path):
    """Ada and Bo are named. They are together in one dated photo, which has a copy."""
    album([1], range(5)), album([4], range(4)), album([6, 9], range(2))
    (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = "2019:07:14 10:00:00"
    both = scene((1, 6, 120, 150, 1.2, 0), (4, 6, 340, 150, 1.2, 0))
    both.save(path := album([20, 22], [0]) / "both.jpg", exif=exif)
    shutil.copy(path, path.with_stem("copy"))
    gallery = fs.Gallery(tmp_path / "g")
    gallery.scan(path.parent)
    gallery.name(1, "Ada"), gallery.name(2, "Bo")
    return gallery


def test_browsing_and_filtering_photos(visit, family, portrait, tmp_path):
    page = visit()
    expect(page.get_by_role("link", name="Bo")).to_contain_text("5 photos")
    activate(page, "link", re.compile("^Photos"))
    expect_text(page, "16 photos and videos")
    tiles = page.locator(".tile")
    expect(tiles.last).to_contain_text("2019")
    expect(page.get_by_label("Go to a month")).to_contain_text("July 2019")
    save_screenshot(page, "photos")
    for name, count in (("bo", 5), ("Ada", 1)):
        page.get_by_label("Filter by person").fill(name)
        page.keyboard.press("Enter")
        expect(tiles).to_have_count(count)
    save_screenshot(page, "photos-filtered")
    activate(page, "link", "Remove the filter Ada")
    expect(tiles).to_have_count(5)
    (tmp_path / "album" / "4-0.jpg").unlink()
    with page.expect_download() as download:
        activate(page, "link", "Download all")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert sorted(archive.namelist()) == [
            "4-1.jpg",
            "4-2.jpg",
            "4-3.jpg",
            "both.jpg",
            "missing.txt",
        ]
        assert archive.read("4-1.jpg") == (tmp_path / "album" / "4-1.jpg").read_bytes()
    activate(page, "link", "Remove the filter Bo")
    expect_text(page, "16 photos and videos")
    drop(page, example=encode_jpeg(portrait(9, 5)))
    expect(tiles).to_have_count(2)
    press(page, "Open 9-0.jpg")
    activate(page, "link", "Find this face")
    expect(page).to_have_url(re.compile(r"like=\d"))
    expect(tiles).to_have_count(2)


def test_viewer(visit, family, tmp_path):
    page = visit("photos")
    viewer, keys = page.get_by_role("dialog", name="Photo", exact=True), page.keyboard
    activate(page, "button", "Open both.jpg")
    expect(viewer.locator(".box")).to_have_text(["Ada", "Bo"])
    expect(viewer.locator(".path")).to_have_text([re.compile("both.jpg"), re.compile("copy.jpg")])
    save_screenshot(page, "viewer")
    width = viewer.locator(".stage").bounding_box()["width"]
    keys.press("+")
    assert viewer.locator(".stage").bounding_box()["width"] == pytest.approx(1.5 * width, abs=2)
    keys.press("0"), keys.press("ArrowLeft")
    expect_text(viewer, "15 of 16")
    keys.press("ArrowRight")
    expect_text(viewer, "16 of 16")
    with page.expect_download() as download:
        activate(page, "link", "Download")
    assert Path(download.value.path()).read_bytes() == (tmp_path / "album/both.jpg").read_bytes()

    press(viewer, "Add a missed face")
    stage = viewer.locator(".stage").bounding_box()
    for action, share in ((page.mouse.down, 0.1), (page.mouse.up, 0.2)):
        page.mouse.move(stage["x"] + share * stage["width"], stage["y"] + share * stage["height"])
        action()
    expect(page.get_by_label("Who is this?", exact=True)).to_be_focused()
    keys.type("Cy\n")
    expect(viewer.locator(".box")).to_have_count(3)
    assert family.find("Cy")[0].box == pytest.approx((48, 32, 96, 64), abs=1)
    activate(page, "button", "Add a missed face")
    keys.press("Shift+ArrowRight"), keys.press("Enter")
    keys.type("Di\n")
    expect(viewer.locator(".box")).to_have_count(4)
    assert family.find("Di")[0].box == (208, 128, 278, 192)
    activate(page, "button", "Undo")
    expect(viewer.locator(".box")).to_have_count(3)
    activate(page, "button", "Face 3 is not Bo")
    expect(viewer.locator(".box.known")).to_have_count(2)
    assert "both" not in list_stems(family.find("Bo"))


def test_video_plays_from_the_time_of_a_face(visit, album, scene, tmp_path):
    av = pytest.importorskip("av")
    with av.open(tmp_path / "album" / "clip.webm", "w") as container:
        stream = container.add_stream("libvpx", 5, width=480, height=320, bit_rate=2_000_000)
        for number in range(20):
            image = scene((1 if number < 10 else 4, 6, 200 + number, 150, 1.2, 0))
            container.mux(stream.encode(av.VideoFrame.from_image(image.convert("RGB"))))
        container.mux(stream.encode())
    fs.Gallery(tmp_path / "g").scan(tmp_path / "album")
    page = visit("photos")
    expect(page.get_by_alt_text("Open clip.webm")).to_have_js_property("naturalWidth", 400)
    press(page, "Open clip.webm")
    expect(page.locator("video")).to_have_js_property("videoWidth", 480)
    press(page, "0:02–0:03")
    expect(page.locator("video")).to_have_js_property("currentTime", 2)
    save_screenshot(page, "video")


def test_correcting_in_bulk_with_undo(visit, family):
    page = visit("library")
    dialog, keys = page.get_by_role("dialog"), page.keyboard
    activate(page, "link", "Faces in no group")
    expect_text(page, "2 faces, the clearest first")
    page.get_by_role("checkbox").first.check()
    page.get_by_role("checkbox").last.click(modifiers=["Shift"])
    save_screenshot(page, "ungrouped")
    keys.press("Enter"), keys.press("Enter")
    keys.type("Bo\n")
    expect_text(page, "Every unnamed face is in a group")
    assert {"20-0", "22-0"} < {*list_stems(family.find("Bo"))}
    press(page.locator(".toast"), "Undo")
    expect_text(page, "2 faces, the clearest first")

    page.go_back()
    page.get_by_label("Name of group 3").fill("ada")
    keys.press("Enter")
    expect_text(dialog, "Merge group 3 into Ada?")
    save_screenshot(page, "merge")
    keys.press("Enter")
    expect(dialog).to_have_count(0)
    assert len(family.groups()) == 2
    press(page.get_by_role("listitem").filter(has_text="Group 3"), "Name"), press(dialog, "Merge")
    expect_text(page, "1 unnamed group")
    press(page.get_by_role("banner"), "Undo")
    expect_text(dialog, "Undo naming 2 faces 'Ada'?")
    press(dialog, "Undo")
    expect_text(page, "2 unnamed groups")

    page.goto(f"{page.server.link}#/people/Ada")
    activate(page, "checkbox", "Select 1-0.jpg", "Space")
    activate(page, "button", "All"), activate(page, "button", "Not Ada")
    expect_text(page, "Not in the gallery")
    activate(page, "button", "Undo")
    expect_text(page, "6 faces, the least sure last")


def test_review_by_keyboard(visit, family, monkeypatch):
    monkeypatch.setattr(catalog, "_SUGGESTION_MARGIN", 10)
    page = visit("library/review")
    expect_text(page, "1 of 4")
    save_screenshot(page, "review")
    first = page.server.call("library/suggestions")[0]
    page.keyboard.press("y")
    expect_text(page, "2 of 4")
    assert {*first["faces"]} < {face.id for face in family.find(first["name"])}
    page.keyboard.press("u")
    expect_text(page, "1 of 4")
    assert not {*first["faces"]} & {face.id for face in family.find(first["name"])}
    for number, key in enumerate("nnn", start=2):
        page.keyboard.press(key)
        expect_text(page, f"{number} of 4")
    page.keyboard.press("s")
    press(page, "Look for more")
    expect_text(page, "1 of 1")
    assert len(family.groups()) == 2


def test_outdated_view_cannot_overwrite_a_name(visit, family):
    page = visit("library")
    page.get_by_label("Name of group 3").fill("Cy")
    family.name(3, "Di")
    page.keyboard.press("Enter")
    expect_text(page, "changed elsewhere meanwhile"), expect_text(page, "1 unnamed group")
    assert [person.name for person in family.people()] == ["Ada", "Bo", "Di"]


@pytest.mark.parametrize("was_saved", [False, True])
def test_connection_cut_during_a_save(visit, family, was_saved):
    page = visit("library")
    page.route("**/api/name", lambda route: (was_saved and route.fetch(), route.abort()))
    page.get_by_label("Name of group 3").fill("Cy")
    page.keyboard.press("Enter")
    expect_text(page, "may not have been saved")
    page.unroute("**/api/name")
    page.keyboard.press("Enter")
    expect_text(page, "1 unnamed group")
    assert family.undo_change() == "naming 2 faces 'Cy'" and len(family.groups()) == 2


def test_browsing_for_a_directory_and_removing_its_disk(visit, album, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    directory, page = album([1], range(2)), visit("library")
    activate(page, "button", "Browse")
    activate(page, "button", "album")
    expect_text(page, str(directory))
    save_screenshot(page, "browse")
    activate(page, "button", "Scan this folder")
    expect_text(page, "1 unnamed group")
    directory.rename(tmp_path / "unplugged")
    page.reload()
    expect_text(page, "Nothing is lost"), expect_text(page, "1 unnamed group")
    save_screenshot(page, "unplugged")
    page.get_by_role("link", name="Photos", exact=True).click()
    press(page, "Open 1-0.jpg")
    expect_text(page.get_by_role("dialog"), "its disk is not connected")
    save_screenshot(page, "viewer-unplugged")


@built_in
def test_download_survives_a_reload_and_leaves_the_camera_on(
    visit, pair, sface_directory, tmp_path, monkeypatch
):
    may_finish = Event()

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            content = (sface_directory / Path(self.path).name).read_bytes()
            self.send_response(200), self.send_header("Content-Length", len(content))
            self.end_headers()
            with suppress(ConnectionError):
                for start in range(0, len(content), 2**16):
                    self.wfile.write(content[start : start + 2**16])
                    may_finish.wait(0.1)

    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        Thread(target=mirror.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("FACESPAN_MODELS_URL", f"http://127.0.0.1:{mirror.server_port}")
        monkeypatch.setenv("FACESPAN_MODELS", str(tmp_path / "models"))
        page = visit("camera")
        press(page, "Fetch the models (39 MB)"), press(page, "Cancel")
        press(page, "Fetch the models (39 MB)")
        page.reload()
        expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"\d"))
        page.context.grant_permissions(["camera"])
        press(page, "Start the camera")
        expect(page.locator(".box")).to_have_count(1)
        save_screenshot(page, "download")
        track = page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
        may_finish.set()
        expect_text(page, "now uses the pretrained models")
        mirror.shutdown()
    expect(page.locator(".box")).to_have_text("Ада")
    assert track.evaluate("track => track.readyState") == "live" and pair.info().model == "sface"


@with_models
def test_camera_names_clear_when_the_server_hangs(visit, pair):
    page = visit("camera")
    page.context.grant_permissions(["camera"])
    press(page, "Start the camera")
    expect(page.locator(".box")).to_have_text("Ада")
    page.route("**/api/cameras/*", lambda route: None)
    expect_text(page, "stopped answering")
    expect(page.locator(".box")).to_have_count(0)


@pytest.mark.parametrize(
    "error, text", [("NotFoundError", "No camera"), ("NotReadableError", "Another program")]
)
def test_camera_that_is_missing_or_in_use(visit, error, text):
    page = visit("camera")
    page.evaluate(
        """name => { navigator.mediaDevices.getUserMedia = () =>
            Promise.reject(new DOMException('', name)) }""",
        error,
    )
    press(page, "Start the camera")
    expect_text(page, text)


def test_expired_link(serve, browser):
    with closing(browser.new_context()) as context:
        (page := context.new_page()).goto((server := serve()).link)
        expect_text(page, "Nobody is enrolled yet")
        page.route("**/api/**", lambda route: route.continue_(url=f"{server.url}/old/api/status"))
        expect_text(page, "Open the new link")
        page.goto(f"{server.url}/old/")
        expect_text(page, "Your gallery is safe")
        save_screenshot(page, "expired")


@with_models
def test_enrolling_a_directory_with_mistakes(visit, pair, portrait, tmp_path):
    (directory := tmp_path / "Cy" / "2020").mkdir(parents=True)
    for name, picture in {"a": (20, 0), "b": (9, 0), "c": (9, 1), "d": (9, 2), "e": (4, 0)}.items():
        portrait(*picture).save(directory / f"{name}.png")
    (directory / ".DS_Store").touch()
    page = visit()
    expect_text(page, "2 people")
    data = {"items": [], "files": [str(directory.parent)], "dragOperationsMask": 1}
    session, dialog = page.context.new_cdp_session(page), page.get_by_role("dialog")
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 500, "data": data})
    expect(dialog.get_by_label("Face 1")).to_have_count(5)
    page.keyboard.type("Unknown\n")
    expect_text(dialog, "5 photos could not be enrolled")
    dialog.get_by_label("Name").fill("Cy")
    press(dialog, "Enrol")  # The button must not move as the field loses the focus.
    expect_text(dialog, "Enrolled 4 photos of Cy. 1 photo could not")
    expect(dialog).not_to_contain_text("nothing was enrolled")
    save_screenshot(page, "enrol-partly")
    press(dialog, "Cancel")
    expect(page.locator(".warning")).to_have_text(re.compile(r"^a\.png: [^\n]*$"))
    page.get_by_role("link", name="Cy").click()
    expect_text(page.get_by_role("main"), "a.png: enrolled as")
    press(page, "Move a.png")
    page.keyboard.type("Di\n")
    expect_text(page, "3 enrolled photos")
    expect(page.get_by_text("a.png: enrolled as")).to_have_count(0)
    assert people(tmp_path) == {"Ада": 4, "Bo": 4, "Cy": 3, "Di": 1}


@with_models
def test_labels_of_a_crowd_are_readable_on_a_phone(visit, pair, scene):
    pair.rename("Bo", "Bartholomew Featherstonehaugh")
    crowd = [
        (person, 5, 60 + 110 * i, 100, 1, 0)
        for i, person in enumerate([4, 1, 6, 9, 11, 13, 20, 22])
    ]
    page = visit("try")
    expect_text(page, "Drop a photo here")
    save_screenshot(page, "try-empty")
    drop(page, crowd=encode_jpeg(scene(*crowd, size=(900, 260))))
    page.set_viewport_size(PHONE)
    labels = page.locator(".box span")
    expect(labels).to_have_text([*"12345678"])
    areas = [label.bounding_box() for label in labels.all()]
    edges = [edge for area in areas for edge in (area["x"], area["x"] + area["width"])]
    assert [0, *edges, PHONE["width"]] == sorted([0, *edges, PHONE["width"]])
    expect(page.locator(".results li").first).to_contain_text("1Bartholomew Featherstonehaugh")
    save_screenshot(page, "crowd")
