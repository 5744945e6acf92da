// Operators that only choose or place elements, all over other operators.
#include "ops/table.h"

namespace rl::ops {

void declare_placements(Table& table) {
  table.composite("relight::unpool(Tensor self, Tensor indices, int[] sizes) -> Tensor", R"(
    leading = self.dim() - len(sizes)
    if leading not in [1, 2] or indices.size() != self.size():
        raise RuntimeError("an input of shape {} and indices of shape {} do not unpool to {}".format(
            self.size(), indices.size(), sizes))
    blank = self.new_zeros(self.size()[:leading] + sizes)
    return blank.flatten(leading).scatter(-1, indices.flatten(leading), self.flatten(leading)).view_as(blank))");
  const char* unpool = "return ops.relight.unpool(self, indices, output_size)";
  table.composite("aten::max_unpool2d(Tensor self, Tensor indices, SymInt[2] output_size) -> Tensor", unpool);
  table.composite(
      "aten::max_unpool3d(Tensor self, Tensor indices, SymInt[3] output_size, int[3] stride, int[3] padding) -> Tensor",
      unpool);
  table.composite("aten::nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor", R"(
    found = self.nonzero()[:size]
    return torch.cat([found, found.new_full([size - found.size(0), self.dim()], fill_value)]))");
  table.composite("aten::combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor", R"(
    if self.dim() != 1 or r < 0:
        raise RuntimeError("cannot choose {} elements from shape {}".format(r, self.size()))
    if r == 0:
        return self.new_empty([0])
    places = torch.arange(self.size(0))
    chosen = places.unsqueeze(1)
    for _ in range(r - 1):
        last = chosen[:, -1:]
        pairs = (last <= places if with_replacement else last < places).nonzero()
        chosen = torch.cat([chosen[pairs[:, 0]], pairs[:, 1:]], 1)
    return self[chosen])");
}

}  // namespace rl::ops
