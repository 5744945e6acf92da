// Padding lists its amounts in pairs, before and after, from the last dimension backwards.
// A negative amount crops.
#include <algorithm>
#include <utility>

#include "ops/indexed.h"
#include "ops/memory_format.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };

PadMode mode_of(Args args) {
  if (args.kind(2) != Value::Kind::String) return PadMode::Constant;
  const std::string& name = args.string(2);
  if (name == "reflect") return PadMode::Reflect;
  if (name == "replicate") return PadMode::Replicate;
  if (name != "circular") fail("the mode must be constant, reflect, replicate or circular, found '{}'", name);
  return PadMode::Circular;
}

// One padded dimension.
struct Margins {
  Dim before;
  Dim size;
  Dim after;

  Dim padded() const { return before + size + after; }
  Dim first_kept() const { return std::max<Dim>(-before, 0); }
  Dim kept() const { return size - first_kept() + std::min<Dim>(after, 0); }

  bool suit(PadMode mode) const {
    constexpr int64_t kLongest = int64_t{1} << 56;
    if (std::min(before.hint(), after.hint()) < -kLongest || std::max(before.hint(), after.hint()) > kLongest)
      return false;
    switch (mode) {
      case PadMode::Constant: return kept() >= 0;
      case PadMode::Reflect: return before < size && after < size && size > 0 && padded() > 0;
      case PadMode::Replicate: return size > 0 && padded() > 0;
      case PadMode::Circular: break;
    }
    return kept() >= 0 && before <= kept() && after <= kept();
  }

  // The input position that an output position shows.
  int64_t source(int64_t position, PadMode mode) const {
    const int64_t straight = position - before.hint();
    const int64_t last = size.hint() - 1;
    if (mode == PadMode::Replicate) return std::clamp<int64_t>(straight, 0, last);
    if (mode == PadMode::Reflect) return last - std::abs(last - std::abs(straight));
    return (first_kept() + (straight - first_kept()) % kept()).hint();
  }
};

// For each dimension of the input.
std::vector<Margins> margins_of(Args args) {
  const Shape sizes = args.spec(0).sizes;
  const Shape amounts = args.shape(1);
  const PadMode mode = mode_of(args);
  const auto refuse = [&] { fail("padding {} does not fit shape {} in this mode", amounts, sizes); };
  const int64_t spare = std::ssize(sizes) - std::ssize(amounts) / 2;
  if (amounts.size() % 2 != 0 || spare < 0 || (mode != PadMode::Constant && spare != 1 && spare != 2))
    refuse();
  std::vector<Margins> all;
  for (const Dim size : sizes) all.push_back({0, size, 0});
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    Margins& margins = all[all.size() - 1 - pair];
    margins.before = amounts[2 * pair];
    margins.after = amounts[2 * pair + 1];
    if (!margins.suit(mode)) refuse();
  }
  return all;
}

Specs pad_rule(Args args) {
  const TensorSpec input = args.spec(0);
  Shape sizes;
  for (const Margins& margins : margins_of(args)) sizes.push_back(margins.padded());
  const PadMode mode = mode_of(args);
  const bool is_batch = input.rank() == std::ssize(args[1].items()) / 2 + 2;
  const bool follows_input = mode == PadMode::Constant || (mode != PadMode::Circular && is_batch);
  return in_format(input.dtype, sizes, follows_input ? suggested_format(input) : MemoryFormat::Contiguous);
}

// A box of the output.
struct Region {
  Tensor view;
  Sizes corner;

  Region part(int64_t axis, int64_t start, int64_t end) const {
    Region result{narrowed(view, axis, start, end - start), corner};
    result.corner[axis] += start;
    return result;
  }
};

void fill_from_input(const Tensor& input, const std::vector<Margins>& all, PadMode mode, const Region& border,
                     Steps& steps) {
  Sizes sizes(all.size(), 1);
  Sizes strides = input.strides();
  std::vector<int64_t> offsets = {0};
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    if (all[axis].before == 0 && all[axis].after == 0) continue;
    sizes[axis] = border.view.size(axis);
    strides[axis] = 0;
    const std::vector<int64_t> outer = std::exchange(offsets, {});
    for (const int64_t base : outer) {
      for (int64_t i = 0; i < sizes[axis]; ++i) {
        offsets.push_back(base + all[axis].source(border.corner[axis] + i, mode) * input.stride(axis));
      }
    }
  }
  const Tensor table = Tensor::empty(DType::Int64, sizes);
  std::ranges::copy(offsets, table.mutable_data<int64_t>());
  read_at_offsets(input.view(border.view.sizes(), strides, input.offset()), table, border.view, steps);
}

// Peels the borders off one dimension after another, and copies the input into what is left.
void pad(Args args, Outputs outputs, Steps& steps) {
  const std::vector<Margins> all = margins_of(args);
  const PadMode mode = mode_of(args);
  Region inside{outputs[0], Sizes(all.size())};
  Tensor kept = args.tensor(0);
  for (int64_t axis = 0; axis < kept.rank(); ++axis) {
    const int64_t size = outputs[0].size(axis);
    const int64_t start = std::clamp<int64_t>(all[axis].before.hint(), 0, size);
    const int64_t end = std::clamp<int64_t>(size - all[axis].after.hint(), start, size);
    for (const Region& border : {inside.part(axis, 0, start), inside.part(axis, end, size)}) {
      if (border.view.numel() == 0) continue;
      if (mode == PadMode::Constant) {
        steps.copy(scalar_tensor(args[2], kept.dtype()), border.view);
      } else {
        fill_from_input(args.tensor(0), all, mode, border, steps);
      }
    }
    if (start == end) return;
    inside = inside.part(axis, start, end);
    kept = narrowed(kept, axis, all[axis].first_kept().hint(), end - start);
  }
  steps.copy(kept, inside.view);
}

void declare_pads(Table& table) {
  table.kernel("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor", pad_rule, pad);
  table.kernel("relight::pad_from_inside(Tensor self, SymInt[] pad, str mode) -> Tensor", pad_rule, pad);
  table.composite(R"(aten::pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor)",
                  R"(
    fill = 0.0 if value is None else value
    if mode == "constant":
        return torch.constant_pad_nd(self, pad, fill)
    if fill != 0.0:
        raise RuntimeError("only constant padding takes a value, found mode '{}'".format(mode))
    return ops.relight.pad_from_inside(self, pad, mode))");
  table.composite("aten::_pad_circular(Tensor self, SymInt[] pad) -> Tensor",
                  "return ops.relight.pad_from_inside(self, pad, 'circular')");
  for (const auto& [name, mode] : {std::pair{"reflection", "reflect"}, {"replication", "replicate"}}) {
    for (const int rank : {1, 2, 3}) {
      table.composite(
          text("aten::{}_pad{}d(Tensor self, SymInt[{}] padding) -> Tensor", name, rank, 2 * rank),
          text("return ops.relight.pad_from_inside(self, padding, '{}')", mode));
    }
  }
}

void declare_patches(Table& table) {
  table.composite(
      "relight::patches(Tensor padded, int[] kernel_size, int[] dilation, int[] stride) -> Tensor", R"(
    blocks = padded
    for i in range(2):
        window = dilation[i] * (kernel_size[i] - 1) + 1
        blocks = torch.slice(blocks.unfold(-2, window, stride[i]), -1, None, None, dilation[i])
    return blocks.movedim([-2, -1], [-4, -3]).clone(memory_format=0).flatten(-2).flatten(-4, -2))");
  table.composite(
      "aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> Tensor",
      R"(
    padded = torch.constant_pad_nd(self, [padding[1], padding[1], padding[0], padding[0]])
    return ops.relight.patches(padded, kernel_size, dilation, stride))");
  table.composite(
      "aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, "
      "int[2] stride) -> Tensor",
      R"(
    height, width = output_size[0] + 2 * padding[0], output_size[1] + 2 * padding[1]
    places = ops.relight.patches(torch.arange(height * width).view([1, height, width]), kernel_size, dilation, stride)
    if self.size(-1) != places.size(1):
        raise RuntimeError("expected {} blocks, found shape {}".format(places.size(1), self.size()))
    values = self.unflatten(-2, [-1, places.size(0)]).flatten(-2)
    sums = self.new_zeros(values.size()[:-1] + [height * width]).index_add(-1, places.flatten(), values)
    crop = [-padding[1], -padding[1], -padding[0], -padding[0]]
    return torch.constant_pad_nd(sums.unflatten(-1, [height, width]), crop))");
}

}  // namespace

void declare_padding(Table& table) {
  declare_pads(table);
  declare_patches(table);
}

}  // namespace rl::ops
