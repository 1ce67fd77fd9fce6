"""A PNG or GIF from the command line. A headless browser runs the page's own player."""

from __future__ import annotations

import base64
import os
import re
import shutil
import subprocess
from pathlib import Path

from roadtest.base.errors import InputError, shortened
from roadtest.base.files import scratch_folder
from roadtest.base.stopping import children, end_children

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome", "microsoft-edge")
QUIET_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)
_MOST_S = 300
# The reader is asked for the text at once, and the page is dumped only when all its work is done.
_SAVING = """<script>
document.querySelector(".player").picture("%s").then((picture) => {
  const reader = new FileReader();
  reader.onload = () => document.documentElement.replaceChildren(reader.result);
  reader.readAsDataURL(picture);
});
</script>"""


def find_browser() -> str:
    if browser := next(filter(None, map(shutil.which, BROWSERS)), None):
        return browser
    raise InputError(
        "Pictures are drawn by Chromium or Chrome, and neither is on PATH. Install one, or write "
        "an .html file and use its Save buttons."
    )


def picture_of(page: str, kind: str, browser: str, scratch: Path) -> bytes:
    """Of the page's first clip. `scratch` is not /tmp, which a browser from Snap cannot read."""
    with scratch_folder(scratch.absolute()) as folder:
        path = folder / "page.html"
        path.write_text(page + _SAVING % kind, encoding="utf-8", errors="replace")
        line = [browser, "--headless", *QUIET_FLAGS, f"--user-data-dir={folder}/profile"]
        line += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        line += ["--window-size=1280,1200", "--virtual-time-budget=60000", "--dump-dom"]
        shown, errors = _output_of([*line, path.as_uri()])
    if found := re.search(rb"<html[^>]*>data:image/\w+;base64,([^<]+)", shown):
        return base64.b64decode(found[1])
    said = shortened(errors.decode(errors="replace").strip()[-300:], 300)
    raise InputError(f"{browser} drew nothing ({said}). Write an .html file and save from there.")


def _output_of(line: list[str]) -> tuple[bytes, bytes]:
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as browser:
        children.add(browser)
        try:
            return browser.communicate(timeout=_MOST_S)
        except subprocess.TimeoutExpired:
            raise InputError(f"{line[0]} took over {_MOST_S} s. Give fewer --seconds.") from None
        finally:
            end_children([browser])
