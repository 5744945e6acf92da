"""Takes docs/report.png, the report for ResNet-18. Run it on an idle machine."""

import tempfile
from pathlib import Path

import torch
import torchvision

import relight
from browser import Browser

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "resnet18.pt"
        torch.jit.script(torchvision.models.resnet18()).save(model)
        browser = Browser(Path(folder) / "profile")
        browser.open(relight.report(model, model.with_suffix(".html"), torch.randn(1, 3, 224, 224)))
        browser.evaluate("choose(moduleAt('layer2.0'))")
        (ROOT / "docs/report.png").write_bytes(browser.screenshot())
        browser.close()


if __name__ == "__main__":
    main()
