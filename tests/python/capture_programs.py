"""Random Python programs over arrays, which must behave alike when captured.

Run as a script, it checks them on lazy arrays, and needs neither torch nor pytest.
"""

import contextlib
import io
import random
import sys
import warnings

import numpy as np

import relight

PRELUDE = """
import contextlib, dataclasses, functools, collections

count = 0
log = []
table = {"a": 1}
Pair = collections.namedtuple("Pair", "first second")

@dataclasses.dataclass
class Box:
    value: object
    size: int = 2

    @property
    def doubled(self):
        return self.value * self.size

class Base:
    def apply(self, x, by=1):
        self.calls += 1
        return x + by

class State(Base):
    def __init__(self, x):
        self.calls, self.kept, self.items = 0, x, []

    def apply(self, x, *rest, **options):
        return super().apply(x * 0.5, *rest, **options)

class Scope:
    def __init__(self, swallows):
        self.swallows = swallows

    def __enter__(self):
        log.append("enter")
        return 3

    def __exit__(self, kind, error, trace):
        log.append(("exit", kind and kind.__name__))
        return self.swallows

class Refusal(ValueError):
    def __init__(self, code):
        super().__init__(f"refused with {code}")
        log.append(code)

@contextlib.contextmanager
def marked(name):
    log.append(name)
    try:
        yield len(name)
    finally:
        table[name] = table.get(name, 0) + 1

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        log.append(function.__name__)
        return function(*args, **kwargs)
    return wrapper

def halves(x, times):
    try:
        for _ in range(times):
            x = x * 0.5
            yield x
    finally:
        log.append("done")

def both(x):
    yield from halves(x, 2)
    yield -x
"""

TENSORS = [
    "({t} + {t})",
    "({t} - {n})",
    "({t} * 0.5)",
    "(1.5 - {t})",
    "abs({t})",
    "{t}.tanh()",
    "({t} if {c} else {t})",
    "{t}.reshape(3, 2).reshape(2, 3)",
    "({t} + {t}[0])",
    "({t} - {t}[:, 1:2])",
    "Box({t}).doubled",
    "Box(size={n} % 3, value={t}).doubled",
    "Pair({t}, {t}).second",
    "state.apply({t}, by={n})",
    "state.apply(*[{t}, 2])",
    "state.kept",
    "sum(halves({t}, 2))",
    "sum([v * k for k, v in enumerate([{t}, {t}])])",
    "next(halves({t}, 3))",
    "list(both({t}))[{n} % 3]",
    "{{'p': {t}, **{{'q': {t}}}}}['q']",
    "(lambda v, w=2: v / w + x)({t})",
    "functools.partial(state.apply, by=2)({t})",
    "{call}",
]
NUMBERS = [
    "({n} + {n})",
    "({n} * 2 % 7)",
    "({n} // 2)",
    "len(log) % 5",
    "len(state.items) % 3",
    "table.get('b', 4)",
    "count % 4",
    "state.calls % 3",
    "{t}.shape[0]",
    "int(float({t}.sum()) > 0.1)",
    "max({n}, {n})",
    "len(f'{{n:03d}}{{m!r}}')",
    "sorted([{n}, {n}, 2], key=lambda k: -k)[0]",
    "len({{k % 2 for k in range({n} % 4)}})",
]
CONDITIONS = [
    "{n} > {n}",
    "0 <= {n} < 3",
    "{t}.sum() > 0.1",
    "({c} and {c})",
    "(not {c} or {c})",
    "'b' in table",
    "flag",
    "flag is None",
    "any(k > {n} for k in (1, 2))",
    "isinstance({n}, (str, int))",
    "hasattr(state, 'extra')",
    "shared is state.items",
]
SIMPLE = [
    "x = {t}",
    "y = {t}",
    "x, y = {t}, {t}",
    "y, *rest = {t}, {t}, {n}",
    "x = {t} * 1; x += {t} * 1",
    "y = {t} * 1; y[0] = {n}",
    "n = {n}",
    "m += {n}; m %= 11",
    "count += 1",
    "log.append({n})",
    "shared.append({n})",
    "state.items.append({n})",
    "state.items[:1] = [{n}, 5]",
    "shared.pop()",
    "state.kept = {t}",
    "state.extra = {n}",
    "del state.extra",
    "table['b'] = {n}",
    "table.pop('b')",
    "table.setdefault('c', []).append({n})",
    "n = len(list(table.items()))",
    "print('at', {n})",
    "print(round(float({t}.sum())) > 1000)",
    "warnings.warn('careful')",
    "assert {c}, 'failed'",
    "n = 6 // ({n} % 3)",
    "x = {t}[{n} % 4] + y",
]
COMPOUND = [
    ["if {c}:", "else:"],
    ["if {c}:"],
    ["for n in range({n} % 3):", "else:"],
    ["for m, y in zip((1, 2), [{t}, {t}]):"],
    ["for x in halves({t}, 2):"],
    ["with Scope({c}) as n:"],
    ["with marked('mark') as m, Scope(False):"],
    ["with contextlib.suppress(KeyError, IndexError):"],
    ["try:", "except (ValueError, KeyError, AttributeError):", "else:"],
    ["try:", "except LookupError as error:\n    log.append(str(error)[:3])", "finally:"],
    ["try:", "finally:"],
]
EXITS = ["raise ValueError('bad')", "raise Refusal({n})", "raise KeyError from None", "return {t}"]
HEAD = "(x, y, n, m, flag, state, shared):"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.callees = []

    def filled(self, template, depth):
        writer = self

        class Fields(dict):
            def __missing__(self, kind):
                return writer.expression(kind, depth - 1)

        return template.format_map(Fields())

    def expression(self, kind, depth):
        if kind == "call":
            callee = self.random.choice(self.callees) if self.callees else None
            return self.filled(
                f"{callee}({{t}}, y, {{n}}, m, flag, state, shared=shared)" if callee else "x", depth
            )
        leaves = {"t": ["x", "y"], "n": ["n", "m", "1", "2"], "c": ["flag", "n > 1"]}[kind]
        if depth <= 0 or self.random.random() < 0.25:
            return self.random.choice(leaves)
        return (
            "("
            + self.filled(self.random.choice({"t": TENSORS, "n": NUMBERS, "c": CONDITIONS}[kind]), depth)
            + ")"
        )

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 2 + depth)):
            chance = self.random.random()
            if chance < 0.3 and depth > 0:
                for index, head in enumerate(self.random.choice(COMPOUND)):
                    lines += self.filled(head, 2).split("\n")
                    inner = self.block(depth - 1, in_loop or (index == 0 and head.startswith("for")))
                    lines += ["    " + line for line in inner]
            elif chance < 0.38:
                leave = self.random.choice(EXITS + ["break", "continue"] * in_loop)
                lines.append(self.filled("if {c}: " + leave, 2))
            else:
                lines.append(self.filled(self.random.choice(SIMPLE), 3))
        return lines

    def function(self, name, result):
        body = ["global count", *self.block(2, False), self.filled(result, 2)]
        decorator = "@logged\n" if self.random.random() < 0.3 else ""
        self.callees.append(name)
        return f"{decorator}def {name}{HEAD}\n" + "".join(f"    {line}\n" for line in body)

    def program(self):
        functions = [self.function(f"helper{index}", "return {t}") for index in range(2)]
        return PRELUDE + "\n".join([*functions, self.function("main", "return {t}, [n, m], Box(y), shared")])


def plain(value):
    """In a form that == compares, with arrays rounded apart."""
    if hasattr(value, "__dlpack__"):
        return Approximately(np.array(value.tolist()))
    if isinstance(value, (list, tuple)):
        return type(value).__name__, [plain(item) for item in value]
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    return (type(value).__name__, plain(vars(value))) if hasattr(value, "__dict__") else value


class Approximately:
    def __init__(self, array):
        self.array = array

    def __eq__(self, other):
        return self.array.shape == other.array.shape and np.allclose(self.array, other.array, 1e-3, 1e-3)

    def __repr__(self):
        return repr(self.array)


def history(code, make_array, wrap):
    """All that four calls return, raise, print, warn of and leave behind."""
    scope = {"warnings": warnings, "__name__": __name__}
    exec(code, scope)
    main = wrap(scope["main"])
    values = np.random.default_rng(0).standard_normal((3, 2, 3)).astype(np.float32)
    state = scope["State"](make_array(values[2]))
    events = []
    for sign, n, flag, is_shared in [
        (1, 2, True, False),
        (1, 2, True, True),
        (-1, 1, None, False),
        (1, 2, True, False),
    ]:
        x, y = make_array(sign * values[0]), make_array(values[1])
        shared = state.items if is_shared else [7]
        with (
            contextlib.redirect_stdout(io.StringIO()) as output,
            warnings.catch_warnings(record=True) as warned,
        ):
            warnings.simplefilter("always")
            try:
                result = main(x, y, n, 3, flag, state, shared)
                outcome = result, isinstance(result, tuple) and result[3] is shared
            except Exception as error:
                outcome = type(error).__name__, str(error), repr(error.__context__)
        places = [(str(each.message), each.lineno) for each in warned]
        lasting = [scope[name] for name in ("count", "log", "table")]
        events.append(
            plain([outcome, output.getvalue(), places, lasting, state, shared, x, y, sys.exc_info()])
        )
    return events, main


def check(seed, make_array):
    """Gives the number of graphs that the program became."""
    source = Writer(seed).program()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        code = compile(source, f"<program {seed}>", "exec")
    wanted, _ = history(code, make_array, lambda main: main)
    found, captured = history(code, make_array, relight.capture)
    for index, (got, want) in enumerate(zip(found, wanted, strict=True)):
        assert got == want, f"seed {seed}, call {index}:\n{got}\n{want}\n{source[len(PRELUDE) :]}"
    report = captured.explain()
    assert "does not know the instruction" not in report, report
    return int(report.split()[0])


if __name__ == "__main__":
    from relight import lazy

    programs = int(sys.argv[1])
    graphs = sum(check(seed, lazy.array) for seed in range(programs))
    assert graphs > programs
    print(f"Python {sys.version.split()[0]}: {programs} programs agree, in {graphs} graphs")
