"""Render the demo's page as the README's picture, with Chromium: `python -m data.make_picture`."""

import io
import runpy

from PIL import Image

from tests.plot import browser

page = runpy.run_module("data.demo")["page"]
with browser.start(1200, 900, scale=2) as driver:
    browser.visit(driver, page)
    driver.execute_script("document.querySelector('.modebar').remove()")
    shot = driver.find_element("css selector", ".js-plotly-plot").screenshot_as_png

picture = Image.open(io.BytesIO(shot)).convert("RGB")
picture.thumbnail((1300, 1300), Image.Resampling.LANCZOS)
picture.save("docs/images/posterior.png", optimize=True)
