"""Views, copies and conversions: values, strides, and which results share an input's memory."""

import torch

from one_liners import check_line, check_refusal, each_line

QUERIES = """
x.size(), x.size(-2), x.stride(), x.stride(0), x.dim(), x.numel(), len(x), x.element_size()
x.is_contiguous(), image.is_contiguous(), image.is_contiguous(memory_format=2), hollow.is_contiguous()
torch.result_type(ids, p), torch.result_type(ids, zero_d), torch.promote_types(0, 1), ids.is_signed()
"""

VIEWS = """
x[1], x[:, -1], x[:, 1:-1], x[:, ::3], x[..., -99:99], x[:, 5:2], x[None, :, None], x[:, n - 3 :]
x.permute(2, 0, 1), x.transpose(0, -1), m.t(), v.t(), x.mT, m.T, zero_d.transpose(0, -1)
x.movedim(0, -1), x.movedim([0, 1], [2, 0]), x.swapaxes(0, 1), x.detach(), x.data
x[:1].squeeze(), x[:1].squeeze(0), x.squeeze(1), x[:1, :1].squeeze([0, 1]), zero_d.squeeze(0)
v.expand(2, -1), v[:, None].expand(-1, n), zero_d.expand(2, 3), v.expand_as(m.t()), v[:1].expand(0)
m.diagonal(), m.diagonal(1), x.diagonal(-1, 2, 1), m.diagonal(99), x.unfold(1, 3, 2), zero_d.unfold(0, 1, 1)
x.view(3, 2, -1, 5), x.unflatten(1, [-1, 2]), zero_d.view(1, 1), hollow.view(-1, 7)
x.reshape(-1, 5), x.flatten(), x.flatten(1), image.flatten(2), zero_d.flatten(), x.ravel(), x.reshape_as(y)
x.narrow(1, 1, 2), x.narrow(1, -2, 2), x.narrow_copy(1, 0, 1)
x.split(3, 1), x.split([1, n - 1], 1), x.chunk(3, 1), x.chunk(2, -1), x.unbind(), hollow.chunk(2, 1)
x.tensor_split(3, 1), x.tensor_split([3, 1, 9], 1), torch.hsplit(x, 2), torch.vsplit(x, [1])
torch.broadcast_tensors([v, m.t(), zero_d]), torch.meshgrid([v, m[0]], indexing='xy')
torch.atleast_1d(zero_d), torch.atleast_2d(zero_d), torch.atleast_3d([v, m])
torch.pixel_shuffle(image, 2), torch.pixel_unshuffle(image, 2), torch.channel_shuffle(image.contiguous(), 2)
x.clone(memory_format=0).as_strided([2, 3], [4, 2], 1), x[0, :3, 0].view(3)
z = torch.view_as_complex(x[..., :2].contiguous()); z, torch.view_as_real(z), z.real, z.imag
torch.permute_copy(x, [2, 0, 1]), torch.expand_copy(v, [2, n]), torch.view_copy(x, [-1]), torch.unbind_copy(m)
t = x.clone(); t.unsqueeze_(0); t.transpose_(0, 1); t.squeeze_(); t, m.clone().t_()
t = torch.empty(0); t.resize_(2, n); t.fill_(1), v.clone().resize_(2)
"""

COPIES = """
x.clone(), x.permute(1, 2, 0).clone(), image.clone(), image.clone(memory_format=0), v.expand(2, -1).clone()
x.contiguous(), image.contiguous(), image.contiguous(memory_format=2), x[None].contiguous(memory_format=2)
x.to(6), x.to(7), x.to(6, copy=True), x.to(ids), x.type_as(mask), image.to(5), x.cpu(), x.to(x.device)
image.to(memory_format=0), x.to(memory_format=0), torch._cast_Long(x), torch.as_tensor(x, dtype=7)
x.copy_(v[:, None]), y.copy_(mask), ids.fill_(a), v.fill_(zero_d), m[1].zero_()
v[1:] = v[:-1].clone(); x[:, 0] = 2; m[0] = m[1]; v
"""

CREATION = """
torch.zeros(n, 2), torch.ones([n], dtype=4), torch.full([n], a), torch.full([], p), torch.full([2], a < 0)
torch.zeros_like(x), torch.ones_like(image, dtype=7)
torch.full_like(ids, p), ids.new_ones(n), x.new_full([2], a)
torch.tensor(a), torch.tensor(p), torch.tensor([[p, q], [q, p]]), torch.tensor([a, n], dtype=7)
torch.tensor(annotate(List[int], [])), torch.as_tensor([a < 0])
torch.scalar_tensor(a), torch.tensor(x.size())
torch.arange(n), torch.arange(a, 9, 2), torch.arange(n, 0, -3)
torch.arange(q, n, 0.3), torch.arange(n, dtype=6)
torch.arange(x.size(1)), torch.arange(0)
torch.arange(0.5, n, 1.5, dtype=3), torch.arange(0.5, n, 1.5, dtype=4)
torch.linspace(p, q, n), torch.linspace(a, n, 1), torch.linspace(p, 9, n, dtype=4), torch.logspace(0, 1, n)
torch.logspace(q, 3.5, n, 3.0, dtype=4)
torch.eye(n), torch.eye(2, n, dtype=11), m.tril(), x.triu(1), mask.tril(-1), torch.tril_indices(n, 3, -1)
torch.hann_window(n), torch.hamming_window(n, False), torch.blackman_window(n), torch.bartlett_window(n + 1)
torch.kaiser_window(n), torch.kaiser_window(n, False, 5.0), torch.kaiser_window(1, False)
v.diag(1), m.diag(-1), x.diag_embed(1, 2, 0), m[:2].diagflat(), m.fill_diagonal_(a), torch.hann_window(1)
"""

REFUSALS = """
x.size(3)  # dimension 3 is out of range
x[3]  # index 3 is out of range for dimension 0 of shape [3, 4, 5]
x[::-b]  # step must be positive
x.view(7, -1)  # shape [7, -1] does not fit the 60 elements
x.view(-1, -1)  # is not a shape
m.t().view(-1)  # without a copy
v.expand(2, 5)  # shape [4] cannot be expanded to [2, 5]
x.permute(0, 1, 1)  # names dimension 1 twice
x.narrow(0, 2, 2)  # do not fit dimension 0
x.split([1, 1])  # do not add up
x.unfold(0, 4, 1)  # a window of 4
v.as_strided([9], [9])  # does not fit its storage
v.copy_(m)  # does not broadcast
v.expand(2, -1).copy_(zero_d)  # share memory
ids.add_(p)  # float32 result cannot be stored
v.add_(m.t())  # does not fit in place
torch.zeros(-n)  # negative size
torch.full([1], 100 * n, dtype=1)  # without overflow
torch.tensor([[a], [a, b]])  # expected 1 items at depth 1
torch.arange(n, 0)  # does not lead from 4 to 0
"""


@each_line(QUERIES + VIEWS + COPIES + CREATION)
def test_agrees_with_pytorch(define, line):
    check_line(define, line)


@each_line(REFUSALS)
def test_refuses_what_pytorch_refuses(define, line):
    check_refusal(define, line)


def test_a_clone_of_a_constant_has_its_own_offset(define):
    module = define("""
        def forward(self, x):
            part = torch.ones(5)[2:]
            return x + 1, part.storage_offset(), part.clone().storage_offset()
    """)
    assert module(torch.ones(1))[1:] == (2, 0)
