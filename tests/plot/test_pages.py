"""Pages as a browser with no network shows them."""

import numpy as np
import pytest

import geokern as gk
from geokern.cli import main

browser = pytest.importorskip("tests.plot.browser", reason="selenium is not installed")
ActionChains = pytest.importorskip("selenium.webdriver").ActionChains
wheel = pytest.importorskip("selenium.webdriver.common.actions.wheel_input")

EYES = """['scene', 'scene2', 'scene3'].map(
    name => Object.values(plot._fullLayout[name]._scene.getCamera().eye))"""
HOVERED = (
    "[...plot.querySelectorAll('.hovertext tspan.line')].map(line => line.textContent).join('|')"
)


@pytest.fixture(scope="module")
def driver():
    if not browser.is_installed():
        pytest.skip("chromium and chromedriver are not on PATH")
    with browser.start(640, 480) as started:
        yield started


def moved_together(driver, before):
    """The panels' one eye, once all are at it and it has left `before`. Otherwise, a timeout."""
    return browser.wait_for(
        driver,
        f"""(() => {{
            const eyes = {EYES}, apart = (a, b) => Math.hypot(...a.map((x, i) => x - b[i]));
            const together = eyes.every(eye => apart(eye, eyes[1]) < 1e-3);
            return together && apart(eyes[1], {before}) > 0.05 && eyes[1];
        }})()""",
    )


def test_the_page_of_a_fit_opens_and_its_panels_turn_together(driver, data, tmp_path):
    page, inputs = tmp_path / "page.html", [data / "figure.ply", data / "figure_observations.csv"]
    assert not main(list(map(str, ["fit", *inputs, "--out", tmp_path / "p.csv", "--plot", page])))
    browser.visit(driver, page)
    before = browser.wait_for(driver, EYES)[1]
    panel = driver.find_element("css selector", "#scene2 canvas")

    ActionChains(driver, 0).move_to_element(panel).perform()
    assert browser.wait_for(driver, HOVERED).startswith("vertex ")

    ActionChains(driver, 0).click_and_hold().move_by_offset(20, 0).move_by_offset(20, 5).perform()
    during = np.array(browser.wait_for(driver, EYES))
    assert np.linalg.norm(during - before, axis=1).min() > 0.05

    ActionChains(driver, 0).release().perform()
    turned = moved_together(driver, before)

    ActionChains(driver, 0).scroll_from_origin(wheel.ScrollOrigin(panel, 0, 0), 0, 60).perform()
    assert np.linalg.norm(moved_together(driver, turned)) > np.linalg.norm(turned)
    assert driver.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.errors(driver) == []


def test_labels_stay_text_and_the_slider_changes_the_values(driver, tmp_path):
    label, name = "</script><b>x</b> &amp; {plot_id}", "<i>$5</i> or $6 %{x}"
    count = 150  # enough for the labels to be stored apart from their trace
    nodes = [label, *(f"<!--{index}" for index in range(1, count))]
    places = np.c_[np.r_[0, np.linspace(50, 100, count - 1)], np.zeros(count)]
    graph = gk.Graph(np.eye(count, k=1) + np.eye(count, k=-1), nodes=nodes, positions=places)
    figure = gk.plot.animate(graph, np.tile([1.5, 2.5], (count, 1)), name=name, title=label)
    figure.write_html(tmp_path / "labels.html")
    browser.visit(driver, tmp_path / "labels.html")
    assert driver.find_element("css selector", ".gtitle").text == label
    assert driver.find_element("css selector", ".annotation-text").text == name

    rail = driver.find_element("css selector", ".slider-rail-touch-rect")
    ActionChains(driver, 0).move_to_element_with_offset(rail, 100, 0).click().perform()
    browser.wait_for(driver, "plot._fullData[1].marker.color[0] === 2.5")
    node = driver.find_element("css selector", ".point")
    ActionChains(driver, 0).move_to_element(node).perform()
    assert browser.wait_for(driver, HOVERED) == f"node {label}|{name}: 2.5"
    assert browser.errors(driver) == []
