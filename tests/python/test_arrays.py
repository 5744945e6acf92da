"""What crosses between Python and a model."""

import gc
import weakref
from collections import OrderedDict
from typing import NamedTuple, Optional

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import relight
from support import assert_same

NUMPY_DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
NUMPY_DTYPES += ["complex64", "complex128"]


@pytest.fixture
def model(define):
    return define("""
def same(self, x):
    return x

def copy(self, x):
    return x.clone()

def bump(self, x):
    x.add_(1)

def narrowed(self, x):
    return x.to(torch.bfloat16)

def numbers(self, b: bool, i: int, f: float = 0.5):
    return b, i, f

def nested(self, items: List[float], pair: Tuple[Tensor, int], table: Dict[str, Optional[int]]):
    return items, pair, table

def text(self, words: str):
    return words, words[:1]

def typed(self, x, dtype: int, device: Device):
    return x.to(device, dtype), device
""")


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_goes_through_without_a_copy(model, dtype):
    x = np.arange(24).astype(dtype).reshape(4, 6)[1::2, ::2].T
    same, copy = model.same(x), model.copy(x)
    assert np.shares_memory(same, x) and same.strides == x.strides
    assert type(copy) is np.ndarray and copy.flags.writeable and not np.shares_memory(copy, x)
    np.testing.assert_array_equal(copy, x, strict=True)


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, "bfloat16"])
def test_torch_goes_through_without_a_copy(model, dtype):
    x = torch.arange(24).to(getattr(torch, dtype)).reshape(4, 6)[1::2, ::2].t()
    same, copy = model.same(x), model.copy(x)
    assert same.data_ptr() == x.data_ptr() and same.stride() == x.stride()
    assert type(copy) is Tensor
    assert_same(copy, x)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 20])
def test_odd_shapes(model, shape):
    assert_same(model.copy(torch.ones(shape)), torch.ones(shape))
    assert_same(model.copy(np.ones(shape, np.float32)), torch.ones(shape))


def unaligned():
    array = np.ndarray(4, np.float32, bytearray(17), offset=1)
    array[:] = range(4)
    return array


def field_of_records():
    return np.array([(1 + 2j, 0), (3j, 0)], [("wanted", np.complex64), ("other", np.float32)])["wanted"]


@pytest.mark.parametrize(
    "x",
    [
        np.arange(6.0)[::-1],
        np.arange(4, dtype=">i4"),
        unaligned(),
        field_of_records(),
        np.frombuffer(bytes(16)),
    ],
    ids=["reversed", "big-endian", "unaligned", "odd-stride", "read-only"],
)
def test_arrays_that_cannot_be_written_in_place(model, x):
    result = model.same(x)
    np.testing.assert_array_equal(result, x)
    assert result.flags.writeable and not np.shares_memory(result, x)
    with pytest.raises(relight.Error, match="read-only"):
        model.bump(x)


def test_special_torch_tensors(model):
    z = torch.tensor([1 + 2j, 3 - 4j])
    for x in (z.conj(), z.conj().imag, nn.Parameter(torch.ones(2)), torch.ones(2, requires_grad=True) * 2):
        assert_same(model.copy(x), x.detach().resolve_conj().resolve_neg())


def test_writes_reach_the_caller(model):
    array, tensor = np.zeros((2, 2)), torch.zeros(2, 2)
    model.bump(array[:, 1])
    model.bump(tensor[:, 1])
    assert array.tolist() == tensor.tolist() == [[0, 1], [0, 1]]


def test_bfloat16_widens_for_numpy(model):
    assert_same(model.narrowed(np.float32([1.001, -3])), torch.tensor([1.0, -3.0]))


def test_other_dlpack_arrays(model):
    class Foreign:
        array = np.arange(3.0)
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert model.copy(Foreign()).tolist() == [0, 1, 2]


def test_an_argument_lives_as_long_as_its_views_and_no_longer(model):
    x = np.arange(3.0)
    watcher, view = weakref.ref(x), model.same(x)
    del x
    assert watcher() is not None and view.tolist() == [0, 1, 2]
    del view
    assert watcher() is None


def test_results_outlive_later_calls_and_the_model(define):
    model = define("def forward(self, x):\n    return x * 2")
    model.prepare(np.zeros(3))
    results = [model(np.full(3, float(value))) for value in range(6)]
    del model
    gc.collect()
    assert [result[0] for result in results] == [0, 2, 4, 6, 8, 10]


def test_scalars_widen(model):
    assert_same(model.numbers(True, True, 2), (True, 1, 2.0))
    assert_same(model.numbers(np.bool_(False), np.int8(-3), f=np.float32(1.5)), (False, -3, 1.5))


def test_containers(model):
    table = OrderedDict(a=None, b=2)
    table.move_to_end("a")
    result = model.nested((1, 2.5), [torch.ones(1), 3], table)
    assert_same(result, ([1.0, 2.5], (torch.ones(1), 3), {"b": 2, "a": None}))
    assert type(result[1][0]) is Tensor


def test_text_survives_even_when_cut_inside_a_letter(model):
    whole, first_byte = model.text("é\0水")
    assert whole == "é\0水" and first_byte.encode(errors="surrogateescape") == b"\xc3"
    assert model.text(first_byte)[0] == first_byte


def test_dtypes_and_devices(model):
    assert_same(
        model.typed(torch.ones(1), torch.int32, torch.device("cpu")),
        (torch.ones(1, dtype=torch.int32), torch.device("cpu")),
    )


class Scored(NamedTuple):
    score: Tensor
    rank: int


@torch.jit.script
class Tally:
    def __init__(self):
        self.count = 0

    def bump(self) -> int:
        self.count += 1
        return self.count


class Scorer(nn.Module):
    def forward(self, x, tally: Optional[Tally] = None) -> tuple[list[Optional[Scored]], Tally]:
        if tally is None:
            tally = Tally()
        scores: list[Optional[Scored]] = [Scored(x, tally.bump()), None]
        return scores, tally


def test_named_tuples_and_objects(load):
    model = load(Scorer())
    (first, nothing), tally = model(np.ones(1))
    assert (type(first).__name__, first._fields, first.rank, nothing) == (
        "Scored",
        ("score", "rank"),
        1,
        None,
    )
    assert tally.bump() == 2
    second = model(np.ones(1), tally)[0][0]
    assert type(second) is type(first) and second.rank == tally.count == 3
    with pytest.raises(relight.Error, match="object of one model"):
        load(Scorer())(np.ones(1), tally)


def self_containing():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.zeros(2, np.uint16), "array of uint16"),
        (lambda: np.array(["a"]), "array of <U1"),
        (lambda: torch.zeros(2, dtype=torch.uint16), "tensor of torch.uint16"),
        (lambda: torch.zeros(2).to_sparse(), "dense tensors on the CPU"),
        (lambda: torch.zeros(2, device="meta"), "on the CPU"),
        (lambda: {1}, "value of type set"),
        (lambda: 2**64, "too large"),
        (self_containing, "nested more than"),
    ],
)
def test_values_that_no_model_takes(model, make, message):
    with pytest.raises(relight.Error, match=message):
        model.same(make())


def test_an_array_passed_twice_is_one_tensor(define):
    module = define("def forward(self, a, b, c: List[Tensor]):\n  return a is b, a is c[0], a + b")
    x, y = torch.ones(2), torch.ones(2)
    assert module(x, y, [y])[:2] == (False, False)
    assert module(x, x, [y])[:2] == (True, False)
    assert module(x, c=[x], b=y)[:2] == (False, True)
