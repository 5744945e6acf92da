// Cutting a tensor into views.
#include "ops/table.h"

namespace rl::ops {
namespace {

void declare_narrow(Table& table) {
  table.composite("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)", R"(
    first = start + self.size(dim) if start < 0 else start
    if first < 0 or length < 0 or length > self.size(dim) - first:
        raise RuntimeError("{} elements from {} do not fit dimension {} of shape {}".format(
            length, start, dim, self.size()))
    return torch.slice(self, dim, first, first + length))");
  table.composite("aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)",
                  "return self.narrow(dim, torch.IntImplicit(start), length)");
  table.composite("aten::narrow_copy(Tensor self, int dim, SymInt start, SymInt length) -> Tensor",
                  "return self.narrow(dim, start, length).clone(memory_format=0)");
}

void declare_split(Table& table) {
  table.composite(
      "aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]", R"(
    if sum(split_sizes) != self.size(dim):
        raise RuntimeError("sizes {} do not add up to dimension {} of shape {}".format(
            split_sizes, dim, self.size()))
    parts: List[Tensor] = []
    start = 0
    for length in split_sizes:
        parts.append(self.narrow(dim, start, length))
        start += length
    return parts)");
  table.composite("aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]", R"(
    size = self.size(dim)
    if split_size < 0 or (split_size == 0 and size != 0):
        raise RuntimeError("cannot split {} elements into parts of {}".format(size, split_size))
    count = 1 if size == 0 else (size - 1) // split_size + 1
    return [torch.slice(self, dim, i * split_size, (i + 1) * split_size) for i in range(count)])");
  table.composite("aten::split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
                  "return torch.split_with_sizes(self, split_size, dim)");
  table.composite("aten::chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]", R"(
    if chunks <= 0:
        raise RuntimeError("the number of chunks must be positive, found {}".format(chunks))
    if self.size(dim) == 0:
        return torch.split_with_sizes(self, [0] * chunks, dim)
    return torch.split(self, (self.size(dim) - 1) // chunks + 1, dim))");
  table.composite("aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]",
                  "return [self.select(dim, i) for i in range(self.size(dim))]");
}

void declare_unsafe_split(Table& table) {
  table.composite("aten::unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]",
                  "return torch.split(self, split_size, dim)");
  table.composite("aten::unsafe_split_with_sizes(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
                  "return torch.split_with_sizes(self, split_sizes, dim)");
  table.composite("aten::unsafe_chunk(Tensor self, int chunks, int dim=0) -> Tensor[]",
                  "return self.chunk(chunks, dim)");
}

void declare_tensor_split(Table& table) {
  table.composite(
      "aten::tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) -> Tensor(a)[]", R"(
    if sections <= 0:
        raise RuntimeError("the number of sections must be positive, found {}".format(sections))
    least, longer = self.size(dim) // sections, self.size(dim) % sections
    return torch.split_with_sizes(self, [least + 1] * longer + [least] * (sections - longer), dim))");
  table.composite(
      "aten::tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) -> Tensor(a)[]", R"(
    bounds = [0] + indices + [self.size(dim)]
    return [torch.slice(self, dim, bounds[i], bounds[i + 1]) for i in range(len(indices) + 1)])");
  table.composite(
      "aten::tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, Tensor tensor_indices_or_sections, "
      "int dim=0) -> Tensor(a)[]",
      R"(
    if tensor_indices_or_sections.dim() == 0:
        return torch.tensor_split(self, torch.IntImplicit(tensor_indices_or_sections), dim)
    indices: List[int] = tensor_indices_or_sections.tolist()
    return torch.tensor_split(self, indices, dim))");
}

// `axis` is a TorchScript expression.
void declare_split_along(Table& table, const char* name, const char* axis) {
  table.composite(text("aten::{}.int(Tensor(a -> *) self, int sections) -> Tensor(a)[]", name), text(R"(
    dim = {}
    if sections <= 0 or self.size(dim) % sections != 0:
        raise RuntimeError("{{}} elements do not divide into {{}} sections".format(self.size(dim), sections))
    return torch.tensor_split(self, sections, dim))",
                                                                                                     axis));
  table.composite(text("aten::{}.array(Tensor(a -> *) self, int[] indices) -> Tensor(a)[]", name),
                  text("return torch.tensor_split(self, indices, {})", axis));
}

}  // namespace

void declare_splitting(Table& table) {
  declare_narrow(table);
  declare_split(table);
  declare_unsafe_split(table);
  declare_tensor_split(table);
  declare_split_along(table, "vsplit", "0");
  declare_split_along(table, "hsplit", "0 if self.dim() == 1 else 1");
  declare_split_along(table, "dsplit", "2");
}

}  // namespace rl::ops
