"""Files that PyTorch saves, the same files rewritten as other tools do, and files that are no models."""

import enum
import io
import pickle
import random
import zipfile
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn

import relight
from support import archive_of, assert_agrees, assert_same, rewritten

DTYPES = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128),
]


class Holder(nn.Module):
    """Returns whatever it was saved with."""

    def __init__(self, held):
        super().__init__()
        self.held = held

    def forward(self):
        return self.held


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def pickled_string(text):
    return b"X" + len(text).to_bytes(4, "little") + text.encode()


def held_by(archive):
    return relight.load(archive)()


@pytest.fixture
def net():
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))


@pytest.mark.parametrize("swap", [False, True], ids=["little-endian", "big-endian"])
def test_tensors_of_every_dtype(swap):
    # bfloat16 has no NumPy form, so the tensors come back through a call that takes a torch tensor.
    class Tensors(Holder):
        def forward(self, unused: torch.Tensor):
            return self.held

    tensors = [(torch.rand(2, 3, dtype=torch.float64) * 100).to(dtype) for dtype in DTYPES]
    widths = [t.element_size() // (2 if t.is_complex() else 1) for t in tensors]

    def big_endian(name, contents):
        if name.startswith("data/"):
            return np.frombuffer(contents, f"u{widths[int(name[5:])]}").byteswap().tobytes()
        return b"big" if name == "byteorder" else contents

    archive = archive_of(Tensors(tensors))
    got = relight.load(rewritten(archive, big_endian) if swap else archive)(torch.zeros(1))
    assert_same(got, tensors, rtol=0, atol=0)


def test_views_empty_tensors_and_lazy_flags():
    base = torch.arange(24.0).reshape(4, 6)
    waves = torch.randn(3, dtype=torch.complex64)
    tensors = [base[1:, ::2], base.t(), base[2, 3], base[0].expand(2, 6), torch.zeros(0, 3), base[4:]]
    tensors += [waves.conj(), waves.clone().conj().imag, waves]
    want = [tensor.resolve_conj().resolve_neg() for tensor in tensors]
    assert_same(held_by(archive_of(Holder(tensors))), want, rtol=0, atol=0)


def test_views_still_share_their_storage(load):
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            self.whole = torch.zeros(4)
            self.half = self.whole[2:]

        def forward(self, x):
            self.half.add_(x)
            return self.whole.clone()

    assert_agrees(load(Shared()), Shared(), torch.ones(2))


@pytest.mark.parametrize(
    "value",
    [2**40, -(2**63), 1.5, 1 + 2j, "größe", None, [[1], [2, 3]], [0.5], [True], {"a": (1, "b")}, {2: 0.5}],
    ids=repr,
)
def test_plain_attributes(value):
    assert_same(held_by(archive_of(Holder(value))), value)


class Color(enum.Enum):
    RED = "r"
    BLUE = "b"


class Point(NamedTuple):
    x: int
    y: float


@torch.jit.script
class Counter:
    def __init__(self, count: int):
        self.count = count


def test_enums_named_tuples_objects_and_devices(load):
    class Mixed(nn.Module):
        point: Point

        def __init__(self):
            super().__init__()
            self.color = Color.BLUE
            self.point = Point(1, 2.5)
            self.counter = Counter(3)
            self.device = torch.device("cpu")

        def forward(self, x):
            return (
                self.color == Color.BLUE,
                self.color.name,
                self.point.y,
                self.counter.count,
                x.to(self.device),
            )

    assert_agrees(load(Mixed()), Mixed(), torch.ones(1))


def test_setstate_runs_at_load(load):
    class Restored(Holder):
        @torch.jit.export
        def __getstate__(self) -> tuple[int, bool]:
            return self.held, self.training

        @torch.jit.export
        def __setstate__(self, state: tuple[int, bool]) -> None:
            self.held = state[0] + 1
            self.training = state[1]

    assert load(Restored(41))() == 42


def test_tensors_that_cannot_be_used_do_not_stop_the_rest():
    class Unusual(nn.Module):
        def __init__(self):
            super().__init__()
            self.sparse = torch.eye(2).to_sparse()
            self.meta = torch.zeros(2, device="meta")
            self.wide = torch.zeros(2, dtype=torch.uint16)

        def forward(self, x):
            return x + 1

        @torch.jit.export
        def add_sparse(self, x):
            return x + self.sparse

    model = relight.load(archive_of(Unusual()))
    assert_agrees(model, Unusual(), torch.ones(2))
    with pytest.raises(relight.Error, match="add: expected a tensor"):
        model.add_sparse(torch.ones(2, 2))


def test_paths_bytes_and_extra_files(net, tmp_path):
    archive = archive_of(net, **{"labels.txt": "ä", "deep/blob": b"\0\xff"})
    path = tmp_path / "modèle.pt"
    path.write_bytes(archive)
    for model in relight.load(archive), relight.load(path):
        path.write_bytes(b"")  # nothing is read after load
        assert model.extra_files == {"labels.txt": "ä".encode(), "deep/blob": b"\0\xff"}
        assert_agrees(model, net, torch.randn(2, 3))


def test_frozen_model_keeps_its_weights_as_constants(net, load):
    assert_agrees(load(torch.jit.freeze(torch.jit.script(net.eval()))), net, torch.randn(2, 3))


@pytest.mark.filterwarnings("ignore:Lite Interpreter")
def test_lite_interpreter_file(net):
    frozen = torch.jit.freeze(torch.jit.script(net.eval()))
    assert_agrees(relight.load(frozen._save_to_buffer_for_lite_interpreter()), net, torch.randn(2, 3))


def test_saved_function():
    def double(x):
        return x * 2

    assert_agrees(relight.load(torch.jit.script(double).save_to_buffer()), double, torch.ones(2))


def test_cuda_model_runs_on_the_cpu(net):
    class Moves(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, x):
            return self.net(x.to(torch.device("cpu")))

    def onto_cuda(name, contents):
        if name.endswith(".py"):
            return contents.replace(b'"cpu"', b'"cuda:0"')
        return contents.replace(pickled_string("cpu"), pickled_string("cuda:0"))

    archive = rewritten(archive_of(Moves()), onto_cuda)
    assert archive.count(b"cuda:0") >= 2
    assert_agrees(relight.load(archive), net, torch.randn(2, 3))


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_rezipped_without_optional_records(net, compression):
    def essentials(name, contents):
        return None if name.endswith(("debug_pkl", "byteorder", "serialization_id")) else contents

    assert_agrees(relight.load(rewritten(archive_of(net), essentials, compression)), net, torch.randn(2, 3))


def saved(value, **options):
    buffer = io.BytesIO()
    torch.save(value, buffer, **options)
    return buffer.getvalue()


NO_PROGRAM = r"holds no program.*torch\.jit\.script"
BAD_FILES = {
    "empty": (lambda net: b"", "is empty"),
    "noise": (lambda net: b"\xfe\xffabc" * 20, "expected a zip"),
    "truncated": (lambda net: archive_of(net)[:-100], "truncated"),
    "lfs": (lambda net: b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n", "git lfs pull"),
    "html": (lambda net: b"\n\n<!DOCTYPE html>\n<html lang='en'>", "HTML page"),
    "onnx": (lambda net: b"\x08\x09\x12\x07pytorch\x1a\x052.1.0", "ONNX model"),
    "safetensors": (lambda net: (2).to_bytes(8, "little") + b"{}", NO_PROGRAM),
    "pickle": (lambda net: pickle.dumps({"a": 1}), "Python pickle"),
    "state dict": (lambda net: saved(net.state_dict()), NO_PROGRAM),
    "whole module": (lambda net: saved(net), NO_PROGRAM),
    "old state dict": (lambda net: saved(net.state_dict(), _use_new_zipfile_serialization=False), NO_PROGRAM),
    "model in a zip": (lambda net: zip_of({"notes": "", "net.pt": archive_of(net)}), "'net.pt'. Unzip it"),
    "other zip": (lambda net: zip_of({"a.txt": "a"}), "no data.pkl"),
    "empty zip": (lambda net: zip_of({}), "an empty zip"),
    "bzip2": (lambda net: rewritten(archive_of(net), compression=zipfile.ZIP_BZIP2), "method 12"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_files_are_named_for_what_they_are(case, net, tmp_path):
    make, reason = BAD_FILES[case]
    path = tmp_path / "model.pt"
    path.write_bytes(make(net))
    with pytest.raises(relight.Error, match=reason) as error:
        relight.load(path)
    assert str(path) in str(error.value)


def test_missing_file_and_directory(tmp_path):
    with pytest.raises(relight.Error, match=r"^no such file"):
        relight.load(tmp_path / "absent.pt")
    with pytest.raises(relight.Error, match="found a directory"):
        relight.load(tmp_path)


def changed_byte(contents, chance):
    changed = bytearray(contents)
    changed[chance.randrange(len(changed))] ^= 1 << chance.randrange(8)
    return bytes(changed)


def test_damage_is_noticed_or_harmless(net):
    archive = archive_of(net)
    x = np.ones((1, 3), np.float32)
    want = relight.load(archive, 1)(x)
    chance = random.Random(0)
    refused = 0
    for _ in range(300):
        with pytest.raises(relight.Error):
            relight.load(archive[: chance.randrange(len(archive) - 22)], 1)
        try:
            got = relight.load(changed_byte(archive, chance), 1)(x)
        except relight.Error:
            refused += 1
        else:
            np.testing.assert_array_equal(got, want)
    assert refused > 50


def test_changed_pickles_with_good_checksums_never_crash(net):
    archive = archive_of(net)
    chance = random.Random(0)

    def damage_pickles(name, contents):
        return changed_byte(contents, chance) if name.endswith(("data.pkl", "debug_pkl")) else contents

    errors = []
    for _ in range(300):
        try:
            model = relight.load(rewritten(archive, damage_pickles), 1)
            str(model.get_method("forward").inlined_graph)
            model(np.ones((1, 3), np.float32))
        except relight.Error as error:
            errors.append(str(error))
    assert len(errors) > 100
    assert not [error for error in errors if "internal error" in error]
