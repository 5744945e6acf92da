"""The report's page, in a real browser."""

import pytest
import torch

import relight
from browser import Browser
from explained import HOSTILE_NAMES, Net, hostile, image, saved


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browser(started):
    yield started
    assert started.complaints() == []
    assert len(started.seen("Network.requestWillBeSent")) == 1


def test_the_page_follows_the_keyboard_and_the_mouse(browser, tmp_path):
    browser.open(relight.report(saved(Net().eval(), "script"), tmp_path / "net.html", image()))
    assert len(browser.texts(".row")) == len(list(Net().modules()))
    browser.press("/", *"up.1 linear")
    assert browser.texts(".row .name") == ["(top)", "up", "1", "fc"]
    browser.press("Enter")
    assert browser.texts("#path") == ["(top) up.1.fc"]
    assert "float32[2, 3, 4, 4]" in browser.texts("#facts td")
    browser.press("ArrowLeft", "ArrowLeft")
    assert browser.texts(".row .name") == ["(top)", "up", "1"]
    assert browser.texts("#graph .box title") == [
        "input",
        "up.1.conv",
        "up.1.bn",
        "aten::relu",
        "up.1.fc",
        "aten::add",
    ]
    assert "return self.fc(F.relu(self.bn(self.conv(x)))) + x" in browser.texts("#facts td")
    assert browser.evaluate("buffers.length") > 0

    browser.press("Enter")
    assert not browser.evaluate("document.querySelector('#whole').disabled")
    top_row = 25 / browser.evaluate("charts.flame.height")
    browser.click("#flame", down=top_row)
    assert browser.texts("#path") == ["(top)"]
    browser.click("#whole")
    assert browser.evaluate("zoom.end - zoom.start === timing.duration")


def test_names_stay_text(browser, tmp_path):
    browser.open(relight.report(hostile(), tmp_path / "names.html", torch.ones(1, 2)))
    shown = [name.replace("\n", "\\n").replace("\x1b", "\\u001b") for name in HOSTILE_NAMES]
    assert browser.texts(".row .name")[1:] == shown
    assert browser.texts("#graph .box title") == ["input", *shown]
    assert browser.evaluate("document.scripts.length") == 2


def test_a_large_model_without_inputs_draws_only_what_shows(browser, tmp_path):
    model = relight.Module("m")
    model.define("def forward(self, x):\n" + "    x = x.relu()\n" * 10_000 + "    return x")
    browser.open(relight.report(model, tmp_path / "large.html"))
    assert browser.texts("#graph p") == ["The first 400 of 10001 boxes."]
    assert browser.evaluate("document.querySelector('#charts').hidden")
    assert browser.evaluate("document.querySelectorAll('*').length") < 5000


def test_no_file_is_harmed(tmp_path):
    model, page = tmp_path / "net.pt", tmp_path / "net.html"
    model.write_bytes(archive := saved(Net(), "script"))
    page.write_text("old")
    for source in (model, relight.load(model)):
        with pytest.raises(relight.Error):
            relight.report(source, model)
    with pytest.raises(relight.Error, match="conv"):
        relight.report(model, page, torch.ones(3))
    assert (model.read_bytes(), page.read_text(), len(list(tmp_path.iterdir()))) == (archive, "old", 2)
