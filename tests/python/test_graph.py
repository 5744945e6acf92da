"""relight.graph at each stage, in each form."""

import itertools
import json
import subprocess
from pathlib import Path

import pytest
import torch

import relight
from explained import HOSTILE_NAMES, Net, hostile, image, saved

UNITS = ["up.0", "up.1", "down.0"]


@pytest.fixture(scope="module", params=["script", "trace", "export"])
def net(request):
    return saved(Net().eval(), request.param, image())


def scopes_of(listing, word):
    nodes = [node for graph in listing.to_dict()["graphs"] for node in graph["nodes"]]
    return [part["scope"] for node in nodes for part in node["parts"] or [node] if word in part["kind"]]


def drawn(listing):
    """The clusters and nodes that Graphviz lays out, with the lines that it writes in each."""
    done = subprocess.run(["dot", "-Tjson"], input=listing.to_dot().encode(), capture_output=True, check=True)
    assert not done.stderr
    objects = json.loads(done.stdout)["objects"]
    for each in objects:
        each["lines"] = [step["text"] for step in each["_ldraw_"] if step["op"] == "T"]
    return objects


@pytest.mark.parametrize("stage", ["inlined", "specialized", "sink_permutes", "fuse_epilogues", "plan"])
def test_every_stage_keeps_the_paths(net, stage):
    listing = relight.graph(net, image(), stage=stage, check=True)
    assert scopes_of(listing, "conv") == [f"{unit}.conv" for unit in UNITS]
    assert scopes_of(listing, "linear") == [f"{unit}.fc" for unit in UNITS]
    assert ("relight::conv" in json.dumps(listing.to_dict())) == (stage in ("fuse_epilogues", "plan"))
    assert "inlined" in listing.to_dict()["checked"]


def test_indices_join_nodes_and_values(net):
    (graph,) = relight.graph(net).to_dict()["graphs"]
    for index, node in enumerate(graph["nodes"]):
        assert all(graph["values"][value]["node"] == index for value in node["outputs"])
        assert all((graph["values"][value]["node"] or 0) <= index for value in node["inputs"])
    linear = next(node for node in graph["nodes"] if node["kind"] == "aten::linear")
    assert linear["chain"] == "top(Net).up(Sequential).0(Unit).fc(Linear).forward"


def test_a_scope_narrows_it(net):
    assert scopes_of(relight.graph(net, scope="up.1"), "linear") == ["up.1.fc"]
    text = str(relight.graph(net, image(), scope="up.1.bn"))
    assert "up.1.conv" in text and "up.0" not in text
    with pytest.raises(relight.Error, match="no module 'u'"):
        relight.graph(net, scope="u")


def test_buffers_that_live_together_do_not_overlap(net):
    (plan,) = relight.graph(net, image()).to_dict()["graphs"]
    assert plan["steps"][0]["outputs"][0]["layout"] == "channels_last"
    for index, step in enumerate(plan["steps"]):
        alive = [b for b in plan["buffers"] if b["first_step"] <= index <= b["last_step"]]
        operands = [each for each in step["inputs"] + step["outputs"] if each["place"] == "arena"]
        assert all(plan["buffers"][each["buffer"]] in alive for each in operands)
        spans = sorted((b["offset"], b["offset"] + b["bytes"]) for b in alive)
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(spans))


def test_graphviz_nests_a_cluster_for_each_module(net):
    objects = drawn(relight.graph(net))
    clusters = {each["lines"][0]: each for each in objects if each["name"].startswith("cluster")}
    assert clusters["up.1.fc (Linear)"]["_gvid"] in clusters["up.1 (Unit)"]["subgraphs"]
    assert ["aten::linear"] in [objects[node]["lines"] for node in clusters["up.1.fc (Linear)"]["nodes"]]


def test_written_code_has_its_calls_and_wrong_requests_say_what_is_right():
    net = saved(Net(), "script")
    assert "prim::CallMethod" in str(relight.graph(net, stage="written"))
    assert "aten::linear" in str(relight.graph(net, stage="written", scope="up.0.fc"))
    with pytest.raises(relight.Error, match=r"stages are written, inlined, .*fuse_epilogues, .*plan"):
        relight.graph(net, stage="fused")
    with pytest.raises(relight.Error, match=r"needs inputs for forward\(x: Tensor\)"):
        relight.graph(net, stage="plan")


def test_names_stay_text():
    model = hostile()
    for stage in ("inlined", "plan"):
        listing = relight.graph(model, torch.ones(1, 2), stage=stage)
        assert scopes_of(listing, "linear") == HOSTILE_NAMES
        assert "two\\nlines" in str(listing) and "\x1b" not in str(listing)
        titles = [each["lines"] for each in drawn(listing)]
        for name in HOSTILE_NAMES:
            assert [name.replace("\n", "\\n").replace("\x1b", "\\x1b") + " (Linear)"] in titles


def form_of(data):
    """The keys and types of JSON, taking a list's first item for all."""
    if isinstance(data, dict):
        return {key: form_of(value) for key, value in data.items()}
    return [form_of(item) for item in data[:1]] if isinstance(data, list) else type(data)


def samples():
    model = relight.Module("m", attributes={"total": torch.zeros(3)})
    model.define("def forward(self, x):\n    self.total += x.softmax(0)\n    return x.relu()")
    other = relight.Module("m")
    other.define("def forward(self, x):\n    return -x")
    x = torch.ones(3)
    return {
        "inspect": relight.inspect(model, x),
        "graph": relight.graph(model),
        "plan": relight.graph(model, x),
        "profile": relight.profile(model, x, seconds=0),
        "compare": relight.compare(model, other, x),
    }


def test_the_json_keeps_the_form_of_version_1():
    for name, result in samples().items():
        sample = json.loads((Path(__file__).parent / f"samples/{name}_v1.json").read_text())
        assert form_of(result.to_dict()) == form_of(sample)
