"""Whole architectures, small enough to be quick, each called with several shapes."""

import pytest
import torch
import torchvision
import transformers
from torch import nn

from support import assert_agrees


def with_fitted_norms(model):
    """Untrained batch norms are the identity, which would hide a fault in folding them."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.2)
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 64, 64))
    return model.eval()


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "mobilenet_v3_small", "shufflenet_v2_x0_5"])
def test_convolutional_network(load, name):
    theirs = with_fitted_norms(torchvision.models.get_model(name, num_classes=10))
    ours = load(theirs)
    for shape in [(1, 3, 64, 64), (2, 3, 49, 75)]:
        assert_agrees(ours, theirs, torch.randn(shape), rtol=1e-3, atol=1e-3)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 48, "num_attention_heads": 4, "intermediate_size": 80, "vocab_size": 100}
        self.bert = transformers.BertModel(transformers.BertConfig(num_hidden_layers=2, **sizes))

    def forward(self, ids, mask):
        return self.bert(input_ids=ids, attention_mask=mask)[0]


def tokens(rows, length):
    mask = torch.ones(rows, length, dtype=torch.int64)
    mask[-1, -2:] = 0
    return torch.randint(100, (rows, length)), mask


def test_traced_bert(load):
    theirs = torch.jit.trace(Encoder().eval(), tokens(1, 16), check_trace=False)
    ours = load(theirs)
    for shape in [(1, 16), (1, 37), (3, 5), (2, 70)]:
        assert_agrees(ours, theirs, *tokens(*shape), rtol=1e-4, atol=1e-4)
