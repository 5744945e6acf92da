"""A seeded slice of PyTorch's operator database. Each sample is traced, and runs in both tiers."""

import itertools
import random
import re

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import relight
from support import assert_same

ENTRIES = {entry.full_name: entry for entry in op_db}

# No sample of these may be refused.
SUPPORTED = (
    """
add addbmm addmm addr amax argmax baddbmm bucketize cat clamp combinations cummax cummin cumsum
cumulative_trapezoid diff div.floor_rounding einsum fft.irfft fft.rfft float_power gather grid_sampler_2d
grid_sampler_3d histc index_add index_put kron ldexp lerp linalg.inv linalg.solve linalg.vector_norm
log_softmax logcumsumexp logsumexp masked.mean masked.median masked.softmax masked_scatter matmul median mode
nanmedian nanquantile nonzero_static quantile renorm repeat_interleave roll scatter_reduce.amax searchsorted
sort stft sum_to_size topk trapezoid tril unique_consecutive var_mean where
""".split()
    + [
        f"nn.functional.{name}"
        for name in """
adaptive_avg_pool2d binary_cross_entropy binary_cross_entropy_with_logits conv2d conv_transpose1d
cosine_embedding_loss cross_entropy ctc_loss embedding gelu grid_sample group_norm hinge_embedding_loss
huber_loss interpolate.bicubic interpolate.nearest kl_div l1_loss layer_norm margin_ranking_loss max_pool2d
max_unpool2d mse_loss multi_margin_loss multilabel_margin_loss nll_loss pad.reflect pixel_shuffle
poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss unfold
""".split()
    ]
)

# Their results are not initialised, depend on memory outside the input, or have a free sign or order.
HAS_MANY_ANSWERS = re.compile("empty|resize|as_strided|eig|svd|qr|pca|ldl|histogram|sparse|jiterator")
CANDIDATES = [name for name in ENTRIES if name not in SUPPORTED and not HAS_MANY_ANSWERS.search(name)]
# These may be refused, but never answered wrongly.
OTHERS = random.Random(1).sample(CANDIDATES, 60)


def chosen_samples(entry):
    if not entry.supports_dtype(torch.float32, "cpu"):
        return []
    samples = list(itertools.islice(entry.sample_inputs("cpu", torch.float32), 60))
    return random.Random(entry.full_name).sample(samples, min(len(samples), 4))


def traced(entry, sample):
    """An archive of the call, its inputs and its result. None if it cannot be traced, or is random."""
    leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*tensors):
        supply = iter(tensors)
        filled = [next(supply) if torch.is_tensor(leaf) else leaf for leaf in leaves]
        first, others, keywords = pytree.tree_unflatten(filled, structure)
        return entry(first, *others, **keywords)

    inputs = tuple(filter(torch.is_tensor, leaves))
    try:
        function = torch.jit.trace(call, fresh(inputs), check_trace=False)
        archive = function.save_to_buffer()
    except RuntimeError:
        return None
    if any(node.isNondeterministic() for node in function.graph.nodes()):
        return None
    with torch.jit.optimized_execution(False):
        return archive, inputs, function(*fresh(inputs))


def fresh(tensors):
    return tuple(tensor.clone() for tensor in tensors)


def check_entry(name):
    """Gives the number of samples that were compared."""
    cases = list(filter(None, (traced(ENTRIES[name], sample) for sample in chosen_samples(ENTRIES[name]))))
    for (archive, inputs, want), optimize in itertools.product(cases, [False, True]):
        got = relight.load(archive, 1, optimize=optimize)(*fresh(inputs))
        assert_same(got, want, rtol=1e-3, atol=1e-3)
    return len(cases)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SUPPORTED)
def test_a_supported_entry_agrees(name):
    assert check_entry(name) > 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OTHERS)
def test_another_entry_agrees_or_is_refused(name):
    try:
        if check_entry(name) == 0:
            pytest.skip("PyTorch traces no repeatable float32 sample")
    except relight.Error as error:
        pytest.skip(str(error).splitlines()[0])
