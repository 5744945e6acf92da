"""Draws how much each pixel of a picture sways an ImageNet classifier, such as a scripted ResNet."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import relight
from relight import lazy

MEAN = [0.485, 0.456, 0.406]
DEVIATION = [0.229, 0.224, 0.225]


def saliency(model: relight.Module, pixels: NDArray[Any]) -> tuple[int, NDArray[Any]]:
    """The best class for height x width x RGB bytes, and the size of its score's gradient at each pixel."""
    picture = lazy.array(pixels) / 255
    scores = model(((picture - MEAN) / DEVIATION).transpose(2, 0, 1)[None])[0]
    best = scores.argmax()
    score = scores[best]
    with lazy.no_grad():  # no gradient of the gradient is wanted
        strength = abs(lazy.grad(score, picture)).max(axis=2)
    lazy.sync(best, strength)
    return int(best), strength.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="what torch.jit.save or torch.export.save wrote")
    parser.add_argument("picture")
    parser.add_argument("output", help="a picture to write, such as saliency.png")
    parser.add_argument("--size", type=int, default=224)
    options = parser.parse_args()
    picture = Image.open(options.picture).convert("RGB").resize((options.size, options.size))
    best, strength = saliency(relight.load(options.model).eval(), np.asarray(picture))
    brightness = np.clip(strength / max(np.percentile(strength, 99), 1e-30), 0, 1)
    Image.fromarray((255 * brightness).astype(np.uint8)).save(options.output)
    print(f"class {best}")


if __name__ == "__main__":
    main()
