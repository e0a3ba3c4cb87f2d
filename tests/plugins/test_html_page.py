import io
import os
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By

import onnx_fixtures as fx
from onnx_fixtures_plugins import reporters

pytestmark = pytest.mark.browser

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1300,900"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "these tests need chromium and chromedriver on PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in *FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}":
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    # Given the driver's path, Selenium never starts its Manager, which downloads and sends statistics.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Open a report's page, and give a function that finds elements on it."""
    (html,) = [reporter for reporter in reporters.onnx_fixtures_reporters() if reporter.name == "html"]

    def show(*cases, **fields):
        page = tmp_path / "report.html"
        page.write_text(html.render(fx.Report(cases=cases, **fields)), "utf-8")
        browser.get(page.as_uri())
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    yield show
    # A script's error would be logged here, and so would any load, which the page's policy blocks.
    assert browser.get_log("browser") == []


def case(name, status, **fields):
    return fx.CaseResult(name=name, status=status, **fields)


def drifted(errors, shape=(2, 2, 6), name="a", outputs=1):
    actual = np.zeros(shape)
    for place, error in errors.items():
        actual[place] = error
    drift = fx.compare(actual, np.zeros(shape), fx.Tolerance(0, 1))
    return case(name, "drifted", drifts=tuple(replace(drift, output=f"y{k}") for k in range(outputs)))


def texts(elements):
    return [element.text for element in elements]


def colour(element, across=0.5, down=0.5):
    image = Image.open(io.BytesIO(element.screenshot_as_png)).convert("RGB")
    return image.getpixel((int(image.width * across), int(image.height * down)))


def test_the_table_is_filtered_by_text_and_status(show):
    find = show(
        case("ops/add", "unchanged", warnings=(fx.CaseWarning("constant-output", "all zero"),)),
        case("ops/conv", "failed", message="No Kernel"),
        case("text/bert", "built"),
        case("text/gpt", "failed", message="timed out"),
    )
    (search,) = find("#search")
    assert texts(find(".name")) == ["ops/conv", "text/gpt", "text/bert", "ops/add"]
    find(".chip.failed")[0].click()
    find(".chip.warning")[0].click()
    assert texts(find(".name")) == ["ops/conv", "text/gpt", "ops/add"]
    search.send_keys("OPS")
    assert texts(find(".name")) == ["ops/conv", "ops/add"]
    search.send_keys(" kernel")
    assert texts(find(".name")) == ["ops/conv"]
    find(".chip.failed")[0].click()
    assert texts(find("#shown")) == ["No case matches."]


def test_any_of_20000_cases_can_be_found_while_few_are_drawn(show):
    find = show(*(case(f"test_{k:05}", "unchanged") for k in range(20_000)))
    assert len(find(".case")) == 200
    find("#more")[0].click()
    assert texts(find("#shown")) == ["Showing 400 of 20,000"]
    find("#search")[0].send_keys("19999")
    assert texts(find(".name")) == ["test_19999"]
    assert not find("#more")[0].is_displayed()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_picture_shows_each_error_in_its_place_in_the_legends_colour(browser, show, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    find = show(drifted({(0, 0, 1): 0.5, (0, 1, 2): 15, (1, 0, 5): 2000, (1, 1, 0): np.nan}))

    legend = {
        key.text: colour(key.find_element(By.TAG_NAME, "i")) for key in find(".legend span:has(i)")[:-1]
    }
    assert len(set(legend.values())) == len(legend)
    cells = {
        (0, 0): "equal",
        (0, 1): "within tolerance",
        (1, 2): "10×",
        (2, 5): "1,000×",
        (3, 0): "off the scale, or NaN",
    }
    for (row, column), label in cells.items():
        assert colour(find("svg")[0], (column + 0.15) / 6, (row + 0.15) / 4) == legend[label]
    assert (max(colour(find("header")[0], 0.99)) < 60) == (scheme == "dark")


def test_the_ring_is_on_the_cell_that_holds_the_largest_error(browser, show):
    find = show(drifted({(0, 0, 0): 5, (2, 9, 333): 50}, shape=(3, 16, 480)))
    assert "50 at [2, 9, 333]" in texts(find("dd"))
    webdriver.ActionChains(browser, duration=0).move_to_element(find("circle")[0]).perform()
    assert texts(find(".picture p")) == ["[2, 8, 330] to [2, 9, 339]"]


def test_every_output_of_every_case_can_be_opened(show):
    find = show(*(drifted({(): 5}, shape=(), name=f"case{k}", outputs=12) for k in range(6)))
    find("#search")[0].send_keys("case5")
    assert not find("svg")
    find(".name button")[0].click()
    find(".panel > button")[0].click()
    assert len(find("svg")) == 12
    find(".name button")[0].click()
    assert not find("svg")


def test_users_text_stays_text(show):
    text = "</script><!--<script><u>x</u> &amp; {{ 1 }}\x1b\udce9"
    shown = text[:-2] + r"\x1b\udce9"
    lists = {"warnings": (fx.CaseWarning("code", text),), "changes": (text,), "notes": (text,)}
    drifts = (fx.Drift(output=text, summary=text),)
    one = case(text, "failed", message=text, stack=text, drifts=drifts, **lists)
    find = show(one, problem=text, interrupted=True)
    assert not find("u")
    assert texts(find(".name, .message .quiet, li, figure h2, figure p, pre")) == [shown] * 6
    assert "interrupted" in find(".alert")[0].text
    assert find(".alert")[1].text.endswith(shown)
