"""TorchScript programs, each with the arguments to call it with. They are also plain Python."""

import math
from typing import Any, Dict, List, Optional, Tuple, Union

import torch
import torch.nn.functional as F

SCRIPTED = []  # which torch.jit.script accepts, and so defines
PYTHON_ONLY = []  # which it refuses, so that Python defines them

X = torch.arange(24.0).reshape(2, 3, 4) / 5 - 2
V = torch.tensor([1.5, -2.0, 0.25, 4.0])


def program(*calls, group=SCRIPTED):
    def register(function):
        function.calls = calls
        group.append(function)
        return function

    return register


@program((-3,), (0,), (4,), (50,))
def early_returns(self, n: int):
    if n < 0:
        return "negative"
    elif n == 0:
        return "zero"
    if n > 2:
        if n > 10:
            return "large"
        n += 1
    return str(n)


@program((0,), (3,), (9,), (30,))
def break_and_continue(self, n: int):
    total = 0
    seen: List[int] = []
    for i in range(n):
        if i % 2 == 0:
            continue
        if i > 3:
            total += 100
            if i > 12:
                break
            elif i == 7:
                continue
        seen.append(i)
        total += i
    return total, seen


@program((0,), (6,), (35,), (1000,))
def return_from_nested_loops(self, wanted: int) -> Tuple[int, int]:
    steps = 0
    for i in range(1, 8):
        j = 0
        while j < 8:
            j += 1
            if i * j == wanted:
                return i, j
            if j > i:
                break
            steps += 1
        steps += 10
    return -1, steps


@program((1,), (27,))
def endless_while(self, n: int):
    steps = 0
    while True:
        if n == 1:
            break
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@program((None, None), (V, None), (None, 2), (V, 3))
def optional_refinement(self, x: Optional[torch.Tensor], n: Optional[int]):
    if x is not None and n is not None and n > 2:
        return x * n
    if x is None or n is None:
        n = 7 if n is None else n + 1
    if x is None:
        x = torch.ones(4)
    assert n is not None, "n is {}".format(n)
    return x + n


@program(([],), ([3, 9, 2],))
def optional_in_loop(self, values: List[int]):
    best: Optional[int] = None
    for value in values:
        if best is None or value > best:
            best = value
    return best


@program((3,), ("abc",), (V,))
def union_refinement(self, value: Union[int, str, torch.Tensor]):
    if isinstance(value, int):
        return value + 1
    elif isinstance(value, str):
        return len(value)
    else:
        return value.numel()


@program((3,), ("abc",), ([1, 2],))
def any_refinement(self, value: Any):
    if torch.jit.isinstance(value, List[int]):
        return sum(value)
    if isinstance(value, (int, float)):
        return -1
    return 0


@program(([4, 5, 6], V))
def iterators(self, values: List[int], x):
    out: List[float] = []
    for i, (a, b) in enumerate(zip(values, x)):  # noqa: B905
        out.append(i * a + float(b))
    for i in range(9, 2, -3):
        out.append(float(i))
    for item in (1, 2.5, x[0]):
        out.append(float(item))
    return out, [c + c for c in "abc"], list(range(2, 5)), {str(v): v * v for v in values}


@program(({"a": 1, "b": 2},))
def containers(self, table: Dict[str, int]):
    numbers = [3, 1, 2]
    alias = numbers
    numbers += [7]
    numbers[0] *= 5
    del numbers[1]
    counts: Dict[str, List[int]] = {}
    for key, value in table.items():
        counts[key] = [value] * value
    del counts["a"]
    first, *rest = (1, "two", 3.0)
    a, b = numbers[-2:]
    a, b = b, a
    return alias, numbers[::-1], counts, first, rest[0], a, b, "b" in table, 4 not in numbers, sorted(numbers)


@program((7, 2.5), (-7, -0.5))
def arithmetic(self, n: int, z: float):
    ints = (n // 2, n % 3, -n, n << 2, n & 6, n | 8, n ^ 5, abs(n), max(n, 2), divmod(n, 4), -(2**2))
    floats = (n / 2, z // 2, z % 2, n * z, min(n, z), math.sqrt(abs(z)), math.floor(z), math.pi, 1e-3)
    return ints, floats, int(z), bool(n), not z, 0x1F, -9223372036854775807, float("-inf")


@program((-7, V), (7, V))
def augmented_assignment(self, n: int, x):
    y = x.clone()
    view = y[1:]
    y += 1
    y *= x
    y /= 2
    y %= 0.75
    y -= 0.5
    y **= 2
    n -= 2
    n %= 4
    return n, y, view


@program((V,))
def numbers_beside_tensors(self, x):
    mask = x > 0
    return 2 - x, 2 / x, 2**x, 3 * x, 1 < x, x // 2, x % 3, -x, x @ x, ~mask, mask & (x < 2), mask | ~mask


@program((X, 1))
def tensor_indexing(self, x, i: int):
    rows = torch.tensor([1, 0, 1])
    views = (x[i], x[-1, 1:], x[:, None, ::2], x[..., i], x[..., None], x[0, ..., 1:3, None], x[:, :, -1])
    return views, x[x > 0], x[rows], x[:, rows], x[rows, :, rows], x[[0, 1], [2, 0]], x[0, rows, 1:]


@program((X, V))
def tensor_assignment(self, x, v):
    x[0, 1] = v
    x[1, :, ::2] = 7
    x[..., -1] *= 2
    x[x < -1.5] = 0.5
    x[x > 6] += 1
    x[:, torch.tensor([2])] = v * 3
    return x.sum()


@program((X,))
def tensor_members(self, x):
    top = x.max(dim=1)
    shape = (x.shape, x.shape[1:], x.ndim, len(x), x.size(-1), x.dtype == torch.float32, x.is_cuda)
    casts = (x.long(), x.double(), x.to(torch.int32), x.to("cpu"), torch.zeros(2, 3, dtype=torch.bool))
    rows: List[List[float]] = x[0].tolist()
    return shape, casts, rows, top.values, top.indices, x.view(4, -1).T, x.sum(0), x.permute(2, 0, 1)


@program((V,))
def implicit_conversions(self, x):
    total = 0.0
    for value in x:
        total += value
    count = (x > 0).sum()
    return total, x[:count], torch.ones(count), x.view((2, 2)), 1 if x[0] else 0


@program((X, V))
def functional(self, x, v):
    activations = (F.relu(x), F.gelu(x), F.silu(x), F.leaky_relu(x, 0.2), F.elu(x), F.softmax(x, dim=-1))
    layers = (F.linear(x, v[None]), F.layer_norm(x, [4], v, v), F.pad(x, (1, 2)), F.normalize(x))
    images = (F.max_pool2d(x[None], 2), F.interpolate(x[None], scale_factor=2.0), F.avg_pool1d(x, 2))
    return activations, layers, images, F.dropout(x, 0.5, training=False)


@program(("Hello, wide world", 3))
def strings(self, text: str, n: int):
    pieces = [word.upper() for word in text.split(" ")]
    return (
        "-".join(pieces),
        text[1:n],
        text[-1],
        f"{n} of {text}",
        "%d!" % n,
        "%s, %d" % (text, n),
        'a\tbc"',
        text.find("wide"),
    )


@program((V,))
def without_gradients(self, x):
    with torch.no_grad():
        y = x * 2
    return y


@program((1, 2, 3), (1, 5, 3), group=PYTHON_ONLY)
def beyond_torch_script(self, a: int, b: int, c: int):
    pairs = [i * j for i in range(b) if i != a for j in range(c) if j > 0]
    a //= 2
    return a < b <= c, pairs, max(a, b, c), (a, b) + (c,), "el" in "hello", ~a, sum(i for i in range(c))


@program((X,), group=PYTHON_ONLY)
def tensors_after_an_ellipsis(self, x):
    picked = x[..., torch.tensor([3, 0])]
    x[..., x[0] > -1] = 0
    return picked, x[0, ..., [1, 2]]


@program((0,), (5,), group=PYTHON_ONLY)
def only_returns_leave_the_loop(self, n: int) -> int:
    while True:
        for item in (2, 3):
            if n % 7 == item:
                return n
        n += 1
