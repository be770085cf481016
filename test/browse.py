"""Uses the viewer in Chromium, on the map in the given folder. test_viewer_browser.py runs it with loopback alone."""

import io
import shutil
import socket
import subprocess
import sys

import cv2
import numpy as np
import PIL.Image
from fakes import COLOURS, FakeEncoder
from playwright.sync_api import expect, sync_playwright
from scipy.ndimage import distance_transform_edt
from views import UTM, far_away

from panogs_ros import PanopticMap
from panogs_ros.viewer.layers import distinct
from panogs_ros.viewer.server import Viewer

NAME = "green <img src=//127.0.0.1:1/x> ![](//127.0.0.1:1/y) {1+1} *b*"

BACKGROUND = 22, 22, 22


def where(page, colour):
    """Waits for a patch of about this colour in the scene, however it is lit, and gives its middle."""
    for _ in range(100):
        pixels = np.array(PIL.Image.open(io.BytesIO(page.screenshot())).convert("RGB"), float)[:, :300]
        light = np.clip(pixels.sum(2, keepdims=True) / np.sum(colour), 0.5, 1.1)
        depths = distance_transform_edt(np.pad(abs(pixels - light * colour).max(2) < 20, 1))
        if depths.max() > 12:
            return (np.unravel_index(depths.argmax(), depths.shape) - np.ones(2))[::-1].tolist()
    sys.exit(f"Nothing has the colour {colour}.")


known = far_away(PanopticMap.load(sys.argv[1], FakeEncoder()).relabel(f"{NAME}, road"))
busy = socket.create_server(("127.0.0.1", 8080))
viewer, requests = Viewer(8080), []
assert viewer.url == "http://127.0.0.1:8081"
viewer.follow(lambda: sys.exit("A snapshot was taken with nobody watching."))

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"])
    page = browser.new_page(viewport={"width": 640, "height": 400})
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda connection: requests.append(connection.url))
    page.goto(viewer.url)
    page.locator(".mantine-Notification-closeButton").click()  # that WebGL runs in software
    expect(page.get_by_text("Waiting for the first scans")).to_be_visible()
    assert not page.locator(".tabler-icon-share").count()

    while not page.get_by_text("Mapping: 12 scans").count():
        viewer.follow(lambda: known)
        page.wait_for_timeout(200)
    expect(page.get_by_text(NAME, exact=True)).to_be_visible()

    text = "find the <b>tree"
    found = known.query(text)
    page.locator("form input:not([type=checkbox])").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Matches of “{text}”: {len(found)}.")).to_be_visible()
    expect(page.get_by_text(f"Understood: {found.understood}")).to_be_visible()

    # Going to a match puts it in the middle, in its own colour, where a click then finds it.
    page.locator("input[value^=choose]:visible").click()
    page.get_by_role("option", name=f"1. instance {found[0].id},").click()
    expect(page.get_by_alt_text("From the input image")).to_be_visible()
    expect(page.get_by_text(f"at {found[0].center[0]:.1f}, {found[0].center[1]:.1f}")).to_be_visible()
    assert found[0].center[1] > UTM[1] - 100
    page.mouse.click(*where(page, BACKGROUND))
    expect(page.get_by_text("Nothing is there.")).to_be_visible()
    page.mouse.click(*where(page, distinct(found[0].id)))
    expect(page.get_by_text(f"{found[0].label}, instance {found[0].id},")).to_be_visible()

    page.get_by_label("Scene graph").check()
    expect(page.get_by_text("part of", exact=True)).to_be_visible()
    page.get_by_text("More options").click()
    example = np.full((40, 40, 3), COLOURS["red"], np.uint8)
    png = {"name": "red.png", "mimeType": "image/png", "buffer": cv2.imencode(".png", example[..., ::-1])[1].tobytes()}
    page.locator("input[type=file]").set_input_files(png)
    expect(page.get_by_text(f"Matches of “red.png”: {len(known.query_image(example))}.")).to_be_visible()
    page.get_by_label("Within (m)").fill("0.1")
    expect(page.get_by_text("Matches of “red.png”: none.")).to_be_visible()
    browser.close()

assert {url.removeprefix("blob:").split("/")[2] for url in requests if "//" in url[:20]} == {"127.0.0.1:8081"}
listening = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
assert {line.split()[3] for line in listening} == {"127.0.0.1:8080", "127.0.0.1:8081"}
