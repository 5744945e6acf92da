"""Operators on numbers, strings, lists and dicts."""

import pytest
import torch

import relight
from one_liners import check_line, check_refusal, each_line

NUMBERS = """
a + b, a - b, a * b, a / b, a // b, a % b, -a, abs(a), divmod(a, b)
p + q, p - q, p * q, p / q, p // q, p % q, -p, abs(p), divmod(p, q)
a + p, p - a, a * p, a / p, p / a, a // p, p // a, a % p, p % a, a**2, 2.0**p
a == b, a != p, a < b, p <= a, p > q, a >= b, (a < b) == (p < q), not a < b
min(a, b), max(a, b), min(a, p), max(p, q), min([a, b, 0]), max([p, q]), max([a, 1], [b, 2])
a & b, a | b, a ^ b, a << 3, a >> 1, (a < 0) & (b < 0), (a < 0) | (b < 0), (a < 0) ^ (b < 0)
int(p), float(a), bool(a), bool(0.0), int(a < 0), int(' -12'), float('1e-3'), round(p), round(q)
torch.floor(p), torch.ceil(p), torch.sqrt(n), torch.exp(p), torch.log(n, 2), torch.atan2(p, a)
torch.fmod(a, b), torch.copysign(a, q), torch.degrees(p), torch.lgamma(n), torch.erf(q), torch.tanh(q)
torch.factorial(n), torch.gcd(a, 21), torch.frexp(p), torch.ldexp(p, b), torch.modf(p)
torch.isnan(p), torch.isinf(p / 0.0), torch.isfinite(p)
z = complex(p, q); z * z + a, z - p, z / z, -z, abs(z), z == z, torch.exp(z), z**2.0
t = zero_d.item(); t + a, t * t, -t, t // 2, t < a, int(t), abs(t)
t = ids[0, 0].item(); t + a, t // 2, t % 2, t / 2, max(t, t)
int(zero_d), float(zero_d), bool(zero_d), bool(mask[:1, :1, :1]), annotate(float, zero_d)
ops.prim.NumToTensor(a), ops.prim.NumToTensor(p), ops.prim.NumToTensor(a < 0)
[i for i in range(a, 1, b)], [i for i in range(n, 0, -2)], list(range(n))
"""

STRINGS = """
len(s), s[1], s[-1], s[2:], s[:-2:2], s[::-1], s + s, list(s), s == s, s < 'i', ord(s[0]), chr(65)
s.lower(), s.upper(), s.swapcase(), s.capitalize(), s.title(), s.islower(), s.isupper(), s.istitle()
s.isalpha(), s[1].isalnum(), s[0].isspace(), '12'.isdigit(), s.isprintable()
s.find('l'), s.rfind('l'), s.find('l', 4), s.find('o', 0, 4), s.count('l'), s.startswith('he')
s.endswith('ld'), s.startswith('l', 2), 'abcb'.index('b'), 'abcb'.rindex('b')
s.split(), s.split(','), s.split(' ', 1), s.rsplit(' ', 1), s.partition(','), s.rpartition(' ')
s.strip(), s.lstrip('h '), s.rstrip(), s.replace('l', 'LL'), s.replace('l', '', 1), s.splitlines()
'-'.join([s, s]), s.center(20), s.center(21, '*'), s.ljust(17), s.rjust(17, '.'), s.zfill(17)
hex(a), bin(a), oct(a), '%d %s %f %%' % (a, s, p)
str(a), str(p), str(q / 3), str(1e20), str(a < 0), str(None), str([p, q]), str((a, s)), str({s: [a]})
'{} and {} but {x}'.format(a, [s, s]), str((a,))
str(v), str(zero_d), str(ids), str(hollow), str(v * 1000), str(v / 1000), str(m[:, :4] ** 5)
"""

CONTAINERS = """
l = [a, b, n]; l[0], l[-1], len(l), l[1:], l[::-1], l[-9:9], l + l, l * 2, l == l, a in l, 99 in l
l = [a, b]; l.append(n); l.insert(-9, 1); l.extend(l); l[1] = 0; del l[2]; l.reverse(); l.pop(), l
l = [a, b, a]; k = l; l += [n]; l *= 2; l.remove(a); l.count(a), l.index(n), k
l = [p, q, 0.0]; l.sort(reverse=True); l, sorted(l), sorted([s, 'b']), sorted([(b, a), (a, b)])
sum([a, b]), sum([p, q]), any([a < 0, b < 0]), all([a, 0]), s in ['x', s]
l = [a]; k = l.copy(); l.clear(); l, k, l is k, l is l
d = {s: a, 'k': b}; d[s], len(d), 'k' in d, d.get('z'), d.get('z', 3), list(d.keys()), list(d.items())
d = {a: p}; d[b] = q; d.update({n: p}); e = d.copy(); del d[a]; d.pop(b), d.pop(0, q), d, e
d = {a: v, b: m}; d.setdefault(n, v), d.popitem(), list(d.values())
t = (a, b, n); t[n % 3], dict([(s, a)])
annotate(List[List[int]], ids.tolist()), annotate(List[float], v.tolist())
x.device.type, x.is_cuda, x.requires_grad, x.dtype, torch.is_grad_enabled(), str(x.device)
"""

REFUSALS = """
a // (b - b)  # zero
int(s)  # cannot convert 'hello big World' to int
int(v)  # one element, found shape [4]
torch.floor(p / 0.0)  # cannot convert inf
[a, b][n]  # index 4 is out of range for length 2
[a, b].index(n)  # 4 is not in the list
{a: b}[n]  # KeyError: 4
s.split('')  # empty separator
'{} {}'.format(a)  # too few arguments
annotate(List[int], ids.tolist())  # the annotation has 1 dimensions
annotate(List[int], v.tolist())  # does not fit a float32 tensor
"""


@each_line(NUMBERS + STRINGS + CONTAINERS)
def test_agrees_with_pytorch(define, line):
    check_line(define, line)


@each_line(REFUSALS)
def test_refuses_what_pytorch_refuses(define, line):
    check_refusal(define, line)


def test_a_raised_error_leads_with_its_class_and_message(define):
    module = define(
        "def forward(self, n: int):\n  if n:\n    raise ValueError('bad {}'.format(n))\n  return n"
    )
    with pytest.raises(relight.Error, match=r"^ValueError: bad 3"):
        module(3)


def test_print_writes_on_every_call(define, capfd):
    module = define("def forward(self, x):\n  print('size', x.size(), 1.0)\n  return x + 1")
    for _ in range(2):
        module(torch.zeros(2))
    assert capfd.readouterr().out == "size [2] 1.\n" * 2
