"""Joining, padding, indexing, sorting and einsum."""

from one_liners import check_line, check_refusal, each_line

JOINING = """
torch.cat([x, y], 1), torch.cat([x, mask], -1)
torch.cat([image, image], 1), torch.cat([torch.zeros(0), ids], 1)
torch.stack([x, y], 2), torch.vstack([v, v]), torch.hstack([v, zero_d]), torch.dstack([m, m])
torch.column_stack([v, m]), torch.block_diag([m, v, ids]), torch.cartesian_prod([v, v])
x.repeat(2, 1, 2, 1), v.repeat(0), m.tile([2]), m.repeat_interleave(2), x.repeat_interleave(3, 1)
v.repeat_interleave(ids[0]), m.repeat_interleave(ids[0], 0), torch.repeat_interleave(ids[0])
x.diff(), m.diff(2, 0, m[:1], m), mask.diff(1, 1), v.diff(99), v.diff(0, 0, v)
x.flip([0, -1]), image.flip([2]), m.rot90(), m.rot90(2), m.rot90(-1), x.roll(a), x.roll([a, b], [1, 2])
"""

PADDING = """
torch.pad(x, [1, 2]), torch.pad(x, [-1, 2, 3, -2], 'constant', p), torch.pad(image, [1, 1, 0, 0, 1, 0])
torch.pad(ids, [0, -1]), torch.pad(hollow, [0, 0, 1, 1]), torch.constant_pad_nd(mask, [1, 0], 1)
torch.pad(m, [0, 3], 'reflect'), torch.pad(x, [4, 1, 2, 3], 'reflect'), torch.pad(x, [-3, 4], 'reflect')
torch.pad(x, [7, -1], 'replicate')
torch.pad(image, [1, 2, 3, 0], 'replicate'), torch.reflection_pad2d(image, 1)
torch.pad(x, [5, 2], 'circular'), torch.pad(image, [1, 2, -1, 2], 'circular')
torch.replication_pad3d(image[None], [1, 0, 0, 1, 2, 2]), torch.reflection_pad1d(x, [1, 2])
torch.im2col(image, [2, 3], [2, 1], [1, 0], [1, 2])
torch.col2im(torch.im2col(image, 2, [2, 1], [1, 0], [1, 2]), [n, 6], 2, [2, 1], [1, 0], [1, 2])
"""

READING = """
torch.embedding(m, ids), torch.embedding(m, ids[0, 0]), torch.embedding(m, ids.to(3)[:0])
[torch.embedding_bag(m, ids[0], torch.tensor([0, 1, 1]), False, mode)[0] for mode in range(3)]
torch.embedding_bag(m, ids[0], torch.tensor([0, 2, n]), False, 0, False, v, True, 1)[0]
x.index_select(1, ids[0]), x.index_select(-1, ids[:, 0]), ids.index_select(1, ids[0, 0])
m.gather(1, ids), m.gather(0, ids[:, :2]), zero_d.gather(0, ids[0] * 0), m.take_along_dim(ids[:1].t(), 1)
x[ids], x[:, ids], x[ids, :, ids[0]], x[:, ids[0], -1 - ids], x[:, :, [0, 2]], x[ids[0, 0]], x.take(ids - 2)
x[mask], x[mask[:, :, 0]], x[:, mask[0]], x[mask[:, 0, 0], :, 1], x.masked_select(mask[0])
mask.nonzero(), zero_d.nonzero(), torch.where(mask), hollow.nonzero()
torch.one_hot(ids), torch.one_hot(ids, 5)
"""

WRITING = """
x[:, [0, 2]] = y[:, :2]; m[[1, 0], [2, 3]] = p; x
x[mask] = 0; y[mask] = y[mask] * 2; m[v > 0] = m[0].clone(); x
m.index_put([ids[0], ids[1]], v, True), ids.index_put([ids[0] % 2], ids[1], True)
i = m.argsort(1); m.scatter(1, i, m), m.scatter(0, ids, p), m.scatter_add(0, ids, m)
m.scatter_reduce(0, ids, m, 'amax'), m.scatter_reduce(0, ids, m, 'mean'), m.scatter_reduce(1, ids, m, 'prod')
m.scatter_reduce(0, ids, m, 'amin', include_self=False)
ids.scatter_reduce(1, ids, -ids, 'mean', include_self=False)
m.index_add(0, ids[0], m, alpha=2), m.index_copy(0, v.argsort(), m), x.index_fill(1, ids[0] - 1, a)
m.scatter_(1, ids, p), x.index_add_(1, ids[0], y), v.index_fill_(0, ids[0], zero_d)
torch.embedding_renorm_(m, ids, 2.0, 2.0)
x.masked_scatter(mask, y), m.put(ids, m[:2, :-1], True)
x.clone().slice_scatter(y[:, ::2], 1, None, None, 2), m.clone().select_scatter(v, 1, 0)
m.clone().diagonal_scatter(v)
"""

SORTING = """
m.sort(), x.sort(1, True), ids.sort(stable=True, descending=True), v.log().argsort(stable=True), zero_d.sort()
x.topk(2, 1), v.topk(n, 0, False), v.topk(0), x.kthvalue(2, 1), m.kthvalue(1, 0, True), m.msort()
torch.searchsorted(v.sort()[0], x)
torch.searchsorted(ids.sort()[0], ids, right=True), torch.bucketize(p, v.msort())
torch._unique2(ids, True, True, True), torch.unique_consecutive(ids, True, True)
torch.unique_dim(ids, 1, True, True, True)
torch.bincount(ids[0]), torch.bincount(ids[0], v, 5)
torch.isin(ids, ids[0, :2]), torch.isin(ids, 1, invert=True)
"""

EINSUM = """
torch.einsum('bij,bkj->bik', [x, y]), torch.einsum('i,j', [v, v]), torch.einsum('ij->j', [m])
torch.einsum('...j,...j', [x, y[0]]), torch.einsum('i,ij,kj->k', [v, m, m]), torch.einsum('aij,k->ka', [x, v])
torch.einsum('ii', [m[:, 1:]]), torch.einsum('ii->i', [m[:, 1:]]), torch.einsum('Ba', [m])
"""

REFUSALS = """
torch.cat([x, m])  # shapes [3, 4, 5] and [4, 5] cannot be joined
torch.stack([x, x[1:]])  # differ
torch.pad(x, [5, 0], 'reflect')  # padding [5, 0] does not fit shape [3, 4, 5]
torch.pad(x, [1, 1, 1])  # does not fit
torch.pad(x, [1, 1], 'mirror')  # found 'mirror'
torch.embedding(m, ids * 0 + 4)  # index 4 is out of range for dimension 0 of size 4
torch.embedding(m, ids * 0 - 1)  # index -1 is out of range
torch.embedding(m, v)  # indices must be int64 or int32, found float32
v.gather(0, ids)  # does not fit
x[:, ids * 0 - 5]  # index -5 is out of range for dimension 1
hollow[:, ids]  # no index is in range
m[mask[0, :2]]  # a mask of shape [2, 5] does not fit
m.scatter(1, ids * 0 + 5, p)  # index 5 is out of range
m.scatter_add(0, ids, ids)  # expected float32 values, found int64
m.index_put([ids * 0 + 9], zero_d)  # index 9 is out of range
v.topk(5)  # cannot take 5
torch.einsum('ij,jk', [m, m])  # do not broadcast
torch.einsum('ij->k', [m])  # 'k' is repeated or in no operand
"""


@each_line(JOINING + PADDING + READING + WRITING + SORTING + EINSUM)
def test_agrees_with_pytorch(define, line):
    check_line(define, line)


@each_line(REFUSALS)
def test_refuses_what_pytorch_refuses(define, line):
    check_refusal(define, line)
