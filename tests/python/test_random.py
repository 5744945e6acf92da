"""Random operators, whose samples must come from the distributions that PyTorch's do."""

import torch

from one_liners import check_line, check_refusal, each_line, reference

SAMPLES = 20_000

DRAWS = """
torch.rand(t.size())
torch.randn_like(t)
torch.randint(-3, 9, t.size())
torch.randperm(t.size(0))
torch.normal(t, t + 1)
t.clone().uniform_(-2.0, 3.0)
t.clone().exponential_(2.0)
t.clone().log_normal_(0.1, 0.5)
t.clone().cauchy_(1.0, 0.5).clamp(-2.0, 4.0)
t.clone().random_(7)
t.clone().random_(-2, 5)
torch.uniform(t, -2.0, 3.0)
torch.normal_functional(t, 1.0, 2.0)
torch.exponential(t, 2.0)
torch._no_grad_uniform_(t.clone(), -2.0, 3.0)
torch._no_grad_normal_(t.clone(), 1.0, 2.0)
torch._sample_dirichlet(torch.stack([t, t * 5], 1))[:, 0]
torch.randperm(t.size(0), generator=None)
torch.randint(-3, 9, t.size(), generator=None)
torch.bernoulli(t)
torch.poisson(t * 20)
torch._standard_gamma(t * 5)
torch.multinomial(torch.tensor([1.0, 0.0, 3.0]), t.size(0), True)
torch.multinomial(torch.tensor([1.0, 5.0, 3.0]).expand(t.size(0), 3), 2)[:, 1]
torch.dropout(t, 0.25, True)
torch.alpha_dropout(t, 0.25, True)
torch.feature_dropout(t.view(-1, 2, 1).expand(-1, 2, 3), 0.25, True).sum([2]).flatten()
"""


@each_line(DRAWS)
def test_samples_are_distributed_as_pytorchs(define, line):
    source = f"def forward(self, t):\n    return {line}\n"
    module = define(source + "def seed(self):\n    torch.manual_seed(1)\n")
    parameters = torch.full([SAMPLES], 0.3)
    module.seed()
    got, want = module(parameters), reference(source)(parameters)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert not torch.equal(got, module(parameters))
    distance = (got.double().sort().values - want.double().sort().values).abs().mean()
    assert distance < 0.05 * want.double().std()


def test_dropout_in_eval_mode_returns_its_input(define):
    check_line(define, "torch.dropout(x, 0.5, False), torch.dropout_(y, 0.5, False)")


@each_line("""
torch.dropout(x, p, False)  # must be from 0 to 1, found 2.5
torch.multinomial(-v.abs(), 1)  # not negative
torch.randint(n, n, [1])  # no integer from 4 up to 4
""")
def test_refuses_what_pytorch_refuses(define, line):
    check_refusal(define, line)
