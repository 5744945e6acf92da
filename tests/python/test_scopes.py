"""The scopes and source lines of inlined nodes, against what forward hooks and Python itself report."""

import inspect

import pytest
import torch
from torch import nn

import relight
from support import archive_of


def all_nodes(block):
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from all_nodes(inner)


def nodes_of(module, kind, method="forward"):
    graph = relight.load(archive_of(module)).get_method(method).inlined_graph
    return [node for node in all_nodes(graph) if node.kind == kind]


def linear_layers_called(module, x):
    called = []
    hooks = [
        layer.register_forward_hook(lambda *_, path=path: called.append(path))
        for path, layer in module.named_modules()
        if isinstance(layer, nn.Linear)
    ]
    module(x)
    for hook in hooks:
        hook.remove()
    return called


def squash(x):
    return torch.tanh(x)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2)

    def forward(self, x):
        return squash(self.fc(x))

    @torch.jit.export
    def twice(self, x):
        return self.fc(self.fc(x))


class Twins(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.ModuleList([Block(), Block()])
        self.down = nn.ModuleList([Block(), Block()])

    def forward(self, x):
        for block in self.up:
            x = block(x)
        for block in self.down:
            x = x + block(x)
        return x


class Containers(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleDict({"left": Block(), "a-b": nn.Sequential(Block(), nn.Sequential(Block()))})
        self.stack = nn.ModuleList([Block(), Block(), Block()])

    def forward(self, x):
        for head in self.heads.values():
            x = head(x)
        return self.stack[0](self.stack[-1](self.heads["left"](x)))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = Block()
        self.second = Twins()

    def forward(self, x):
        for _ in range(x.size(0)):
            if x.dim() == 2:
                x = self.first.twice(x)
        return self.finish(x)

    def finish(self, x):
        return self.second(x)


@pytest.mark.parametrize("how", ["script", "trace"])
@pytest.mark.parametrize("make", [Twins, Containers, Branches])
def test_scopes_are_the_paths_that_hooks_see(make, how):
    module, x = make(), torch.ones(1, 2)
    want = linear_layers_called(module, x)
    saved = torch.jit.script(module) if how == "script" else torch.jit.trace(module, x)
    assert [node.scope for node in nodes_of(saved, "aten::linear")] == want


def test_a_free_function_has_its_callers_scope():
    assert [node.scope for node in nodes_of(Twins(), "aten::tanh")] == ["up.0", "up.1", "down.0", "down.1"]
    assert [node.scope for node in nodes_of(Twins(), "aten::add")] == ["", ""]


def test_a_submodules_method_has_scopes_from_the_root():
    model = relight.load(archive_of(Branches()))
    nodes = all_nodes(model.first.get_method("twice").inlined_graph)
    assert [node.scope for node in nodes if node.kind == "aten::linear"] == ["first.fc", "first.fc"]


def test_scripted_nodes_point_to_the_authors_line():
    (node,) = nodes_of(Block(), "aten::tanh")
    assert node.source == f"{__file__}:{inspect.getsourcelines(squash)[1] + 1}:11"


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 2))

    def forward(self, x):
        return nn.functional.relu(self.body(x))


@pytest.mark.parametrize(("kind", "column"), [("aten::relu", 15), ("aten::linear", 34)])
def test_a_node_in_pytorchs_code_points_to_the_authors_call(kind, column):
    (node,) = nodes_of(Functional(), kind)
    assert node.source == f"{__file__}:{inspect.getsourcelines(Functional.forward)[1] + 1}:{column}"


def test_traced_nodes_point_to_the_innermost_line_outside_pytorch():
    (node,) = nodes_of(torch.jit.trace(Block(), torch.ones(1, 2)), "aten::linear")
    assert node.source == f"{__file__}:{inspect.getsourcelines(Block.forward)[1] + 1}:0"
