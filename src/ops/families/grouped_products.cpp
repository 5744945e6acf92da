// The products of a mixture of experts: each run of rows meets its own expert's matrix.
#include "ops/table.h"

namespace rl::ops {

void declare_grouped_products(Table& table) {
  // PyTorch leaves the rows after the last run unset. Here they are zero.
  table.composite("transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor", R"(
    if input.dim() != 2 or weight.dim() != 3 or offs.size() != weight.size()[:1]:
        raise RuntimeError("expected a matrix, a stack of matrices and an offset for each, found shapes {}, {} and {}".format(
            input.size(), weight.size(), offs.size()))
    ends: List[int] = offs.tolist()
    parts: List[Tensor] = []
    start = 0
    for expert, end in enumerate(ends):
        if end < start or end > input.size(0):
            raise RuntimeError("offsets must rise to at most {}, found {}".format(input.size(0), ends))
        if end > start:
            parts.append(torch.mm(input[start:end], weight[expert]))
        start = end
    parts.append(input.new_zeros([input.size(0) - start, weight.size(2)]))
    return torch.cat(parts))");
  table.composite(
      "aten::_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, ScalarType? out_dtype=None) -> Tensor",
      R"(
    if bias is not None or (out_dtype is not None and out_dtype != self.dtype):
        raise RuntimeError("a bias, and a result of another dtype, are not supported")
    return torch.bmm(self, mat2) if offs is None else ops.transformers.grouped_mm_fallback(self, mat2, offs))");
}

}  // namespace rl::ops
