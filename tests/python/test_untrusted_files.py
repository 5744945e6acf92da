"""Files that go past each limit in docs/limits.md, and programs that reach outside their tensors."""

import zipfile

import numpy as np
import pytest

import relight
from handmade import handmade, pickled_object, pickled_string, pickled_view, zip_of

FORWARD = "def forward(self) -> int:\n  return 1\n"
HUGE = 1 << 62


def method(*lines, result="Any"):
    return f"def forward(self) -> {result}:\n" + "".join(f"  {line}\n" for line in lines)


def holding(pickled, **options):
    return handmade("x : Any\n" + FORWARD, pickled_object("M", x=pickled), **options)


def with_tensor(*view):
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n" + pickled_view(*view) + b"tR"
    return holding(tensor, records={"data/0": bytes(16)})


def with_setstate(*lines):
    body = "".join(f"  {line}\n" for line in lines)
    methods = (
        f"def __getstate__(self) -> int:\n  return 0\ndef __setstate__(self, state: int) -> None:\n{body}"
    )
    return handmade(methods + FORWARD, b"c__torch__\nM\n)\x81K\x00b")


def claiming(size, name):
    """An archive whose directory says that a record unpacks to `size` bytes, which it could."""
    noise = np.random.default_rng(0).bytes(size // 1000)
    archive = bytearray(handmade(FORWARD, records={name: noise}, compression=zipfile.ZIP_DEFLATED))
    entry = archive.rindex(b"PK\x01\x02", 0, archive.rindex(f"m/{name}".encode()))
    header = int.from_bytes(archive[entry + 42 : entry + 46], "little")
    archive[entry + 24 : entry + 28] = archive[header + 22 : header + 26] = size.to_bytes(4, "little")
    return bytes(archive)


def doubling_functions(count, package):
    functions = [f"def f{i + 1}(n: int) -> int:\n  return {{0}}f{i}({{0}}f{i}(n))\n" for i in range(count)]
    code = "def f0(n: int) -> int:\n  return n + 1\n" + "".join(functions)
    return code.format(package)


def class_chain(count):
    files = {f"code/__torch__/c{i}.py": f"class C:\n  x : __torch__.c{i + 1}.C\n" for i in range(count)}
    return handmade("x : __torch__.c0.C\n" + FORWARD, records=files)


def exported(program):
    return zip_of({"m/archive_format": "pt2", "m/models/model.json": program}, zipfile.ZIP_DEFLATED)


def quantized_of_no_bytes():
    scheme = b"(ctorch\nper_tensor_affine\nK\x01K\x00t"
    tensor = b"ctorch._utils\n_rebuild_qtensor\n" + pickled_view([1 << 33], [0], 0, "QInt8") + scheme + b"tR"
    return holding(tensor, records={"data/0": bytes(4)})


def module_that_calls_itself():
    interface = "class Step(ModuleInterface):\n  def forward(self) -> int:\n    pass\n"
    leaf = "class Leaf(Module):\n  def forward(self) -> int:\n    return 1\n"
    members = "next : __torch__.Step\n" + method(
        "self.next = self", "return self.next.forward()", result="int"
    )
    return handmade(members, pickled_object("M", next=pickled_object("Leaf")), interface + leaf)


SHARED_LISTS = ("a = annotate(List[Any], [1])", "for i in range(80):", "  a = annotate(List[Any], [a, a])")
DEEP_LISTS = ("a = annotate(List[Any], [])", "for i in range(200000):", "  a = annotate(List[Any], [a])")
OWN_ITEM = ("a = annotate(List[Any], [])", "a.append(a)")

PAST_A_LIMIT = {
    "zip bomb": (lambda: claiming(1 << 30, "extra/x"), "unpack to 1073741[0-9]+; the limit is"),
    "code bomb": (lambda: claiming(100 << 20, "code/x.py"), "has 104857600 bytes; the limit is 67108864"),
    "lines": (lambda: handmade(FORWARD, before="#" + "\n" * 4_000_001), "more than 4000000 lines"),
    "tokens": (lambda: handmade("x : " + "." * 12_000_003), "more than 4000000 tokens"),
    "opcodes": (lambda: holding(b"\x80\x02" * 10_000_000), "more than 10000000 opcodes"),
    "deep pickle": (lambda: holding(b"N" + b"\x85" * 100_000), "nests more than 500 deep"),
    "cyclic pickle": (lambda: holding(b"]q\x00h\x00a"), "contains itself"),
    "shared pickle": (lambda: holding(b"N" + b"q\x00h\x00\x86" * 100), "expand to an absurd size"),
    "a pickle that calls": (lambda: holding(b"cos\ngetcwd\n)R"), "is never run"),
    "deep JSON": (lambda: exported("[" * 100_000), "nests more than 500 deep"),
    "wide JSON": (lambda: exported("[" + "," * 10_000_001), "more than 10000000 values"),
    "brackets": (lambda: handmade(method("return " + "(" * 100_000 + ")" * 100_000)), "more than 400 levels"),
    "a long sum": (lambda: handmade(method("return 1" + " + 1" * 100_000)), "more than 400 levels"),
    "blocks": (lambda: handmade(method(*(" " * i + "if True:" for i in range(900)))), "more than 400 levels"),
    "deep type": (lambda: handmade("x : " + "List[" * 100 + "int" + "]" * 100), "more than 64 levels"),
    "wide type": (lambda: handmade(method("a = 1", *["a = (a, a)"] * 60)), "more than 100000 parts"),
    "classes": (lambda: class_chain(1000), "nest(ed)? more than"),
    "methods": (
        lambda: handmade("".join(f"def {'f' * (i % 99)}f{i}(self): pass\n" for i in range(20_001))),
        "more than 20000 methods",
    ),
    "inlined size": (
        lambda: handmade(method("return __torch__.f60(0)"), before=doubling_functions(60, "__torch__.")),
        "too large: inlined",
    ),
    "closures": (
        lambda: handmade(method(*doubling_functions(60, "").splitlines(), "return f60(0)")),
        "too large to compile",
    ),
    "recursion": (lambda: handmade(method("return self.forward()")), "calls itself"),
    "call depth": (module_that_calls_itself, "nest more than 500 deep"),
    "endless load": (lambda: with_setstate("while True:", "  pass"), "runs at load takes more than"),
    "greedy load": (lambda: with_setstate("torch.rand([1 << 32])"), "runs at load takes more than"),
    "overflowing shape": (lambda: with_tensor([1 << 32, 1 << 32], [0, 0]), "too large"),
    "overflowing strides": (lambda: with_tensor([5], [HUGE]), "too large"),
    "negative stride": (lambda: with_tensor([2], [-1], 1), "cannot be negative"),
    "offset": (lambda: with_tensor([2], [1], 3), "does not fit its storage"),
    "overflowing offset": (lambda: with_tensor([2], [1], HUGE), "does not fit its storage"),
    "rank": (lambda: with_tensor([1] * 65, [1] * 65), "the limit is 64"),
    "expanded weight": (quantized_of_no_bytes, "has only 4 bytes in the file"),
    "inner operator": (lambda: handmade(method("ops.relight.stop(1)")), "cannot call relight::stop"),
}

REFUSED_WHEN_RUN = {
    "deep result": ((*DEEP_LISTS, "return a"), "nested more than"),
    "deep text": ((*DEEP_LISTS, "return str(a)"), "nested"),
    "own item as a result": ((*OWN_ITEM, "return a"), "nested more than"),
    "own item as text": ((*OWN_ITEM, "return str(a)"), "nested"),
    "own item sorted": ((*OWN_ITEM, "a.append(a)", "return torch.sorted(a)"), "holds itself"),
    "own item as a key": ((*OWN_ITEM, "return {unchecked_cast(int, a): 1}"), "holds itself"),
    "shared lists": ((*SHARED_LISTS, "return {unchecked_cast(int, a): 1}"), "a value is too large"),
    "long list": (("return [0] * (1 << 40)",), "over 268435456 items"),
    "long string": (("return 'a'.ljust(100000).join([''] * 100000)",), "over 268435456 items"),
    "empty lists": (("return annotate(List[List[float]], torch.zeros([1 << 40, 0]).tolist())",), "over"),
    "vast text": (("return str(torch.ones([1]).expand([1 << 40]))",), "over 268435456 items"),
    "overflowing product": (("return torch.ones([1 << 32, 1 << 32])",), "too large"),
    "overflowing view": (("return torch.ones([4]).view([4, (1 << 62) + 1])",), "too large|does not fit"),
    "as_strided past the end": (("return torch.ones([4]).as_strided([2], [4])",), "does not fit"),
    "as_strided before the start": (("return torch.ones([4]).as_strided([1], [1], -1)",), "does not fit"),
    "as_strided backwards": (("return torch.ones([4]).as_strided([2], [-1], 1)",), "cannot be negative"),
    "set_ keeps its bounds": (
        ("a = torch.ones([9])", "a.set_(torch.ones([2]))", "return a.as_strided([9], [1])"),
        "does not fit",
    ),
    "index": (("return torch.index(torch.ones([4]), [torch.tensor([4])])",), "out of range"),
    "index_put": (
        ("return torch.index_put_(torch.ones([4]), [torch.tensor([-5])], torch.ones([1]))",),
        "out of range",
    ),
    "gather": (("return torch.ones([4]).gather(0, torch.tensor([1 << 62]))",), "out of range"),
    "scatter": (("return torch.ones([4]).scatter(0, torch.tensor([-1]), 2.0)",), "out of range"),
    "embedding": (("return torch.embedding(torch.ones([4, 2]), torch.tensor([4]))",), "out of range"),
    "a lie about a type": (("return unchecked_cast(Tensor, 5).size()",), "expected Tensor, found int"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(case):
    make, message = PAST_A_LIMIT[case]
    with pytest.raises(relight.Error, match=message):
        relight.load(make())()


@pytest.mark.parametrize("case", REFUSED_WHEN_RUN)
def test_a_program_past_a_limit_is_refused_and_the_model_goes_on(case, optimize):
    lines, message = REFUSED_WHEN_RUN[case]
    model = relight.load(handmade(method(*lines) + FORWARD.replace("forward", "one")), optimize=optimize)
    with pytest.raises(relight.Error, match=message):
        model()
    assert model.one() == 1


def test_state_of_any_depth_is_freed_and_too_deep_a_clone_refused(optimize):
    members = "x : Any\n" + method(*DEEP_LISTS, "self.x = a", "return len(a)")
    model = relight.load(handmade(members, pickled_object("M", x=pickled_string(""))), optimize=optimize)
    assert model() == model() == 1
    with pytest.raises(relight.Error, match="nested more than 1000 levels"):
        model.clone()


def test_a_list_that_holds_itself_can_be_kept(optimize):
    members = "x : List[Any]\n" + method("self.x.append(self.x)", "return len(self.x)")
    model = relight.load(handmade(members, pickled_object("M", x=b"]")), optimize=optimize)
    assert [model(), model(), model.clone()()] == [1, 2, 3]


@pytest.mark.parametrize(
    ("start", "step", "want"),
    [("x", "a.t()", np.eye(2, 3)), ("x.size(1)", "(a * 7 + 1) // 7", 3)],
    ids=["views", "sizes"],
)
def test_long_chains_in_unrolled_loops(define, start, step, want):
    model = define(f"""
        def forward(self, x):
            a = {start}
            for i in range(40):
                for j in range(40):
                    for k in range(40):
                        a = {step}
            return a * 1
        """)
    np.testing.assert_array_equal(model(np.eye(2, 3)), want)
