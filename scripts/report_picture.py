"""Takes docs/report.png, the report for ResNet-18. It needs what scripts/test installs, and an idle machine."""

import io
import sys
import tempfile
from pathlib import Path

import torch
import torchvision
from PIL import Image

import relight

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests/python"))

from browser import Browser  # noqa: E402


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "resnet18.pt"
        torch.jit.script(torchvision.models.resnet18()).save(model)
        browser = Browser(Path(folder) / "profile")
        browser.open(relight.report(model, model.with_suffix(".html"), torch.randn(1, 3, 224, 224)))
        browser.evaluate("choose(moduleAt('layer2.0'))")
        picture = Image.open(io.BytesIO(browser.screenshot()))
        browser.close()
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(ROOT / "docs/report.png", optimize=True)


if __name__ == "__main__":
    main()
