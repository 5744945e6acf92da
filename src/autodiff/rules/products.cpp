// Matrix products and convolutions, whose gradients are again products and convolutions.
#include "autodiff/rule_table.h"

namespace rl::autodiff {
namespace {

void add_matrix_products(RuleTable& table) {
  RuleTable::helper("rows(Tensor self) -> Tensor",
                    "return self.unsqueeze(0) if self.dim() == 1 else self.flatten(0, -2)");
  table.rule(
      "linear",
      {{"input", "torch.linear(grad, weight.t()) if weight.dim() == 2 else grad.unsqueeze(-1) * weight"},
       {"weight", R"(
      if len(weight_sizes) == 1:
          return grad.unsqueeze(-1) * input
      return torch.mm(ops.gradient.rows(grad).t(), ops.gradient.rows(input)))"},
       {"bias", "grad"}});
  table.rule("bmm", {{"self", "torch.bmm(grad, mat2.mT)"}, {"mat2", "torch.bmm(self.mT, grad)"}});
  table.rule("relight::broadcast_matmul", {{"left", "ops.relight.broadcast_matmul(grad, right.mT)"},
                                           {"right", "ops.relight.broadcast_matmul(left.mT, grad)"}});
}

// With a stride of one it is a plain convolution by the reversed filters, which has the quicker kernels.
void add_input_gradient() {
  RuleTable::helper(
      "of_convolved(Tensor grad, Tensor weight, int[] sizes, int[] stride, int[] padding, int[] dilation, int groups) -> Tensor",
      R"(
      margins: List[int] = []
      unread: List[int] = []
      for axis in range(len(stride)):
          reach = dilation[axis] * (weight.size(axis + 2) - 1)
          margins.append(reach - padding[axis])
          unread.append((sizes[axis + 2] + 2 * padding[axis] - reach - 1) % stride[axis])
      if max(stride) > 1 or min(margins) < 0:
          return torch.convolution(grad, weight, None, stride, padding, dilation, True, unread, groups)
      taps = weight.flatten(2)
      if taps.size(2) > 1:
          taps = taps.index_select(2, torch.arange(taps.size(2) - 1, -1, -1))
      swapped = taps.unflatten(0, [groups, weight.size(0) // groups]).transpose(1, 2)
      filters = swapped.reshape([sizes[1], weight.size(0) // groups] + weight.size()[2:])
      return torch.convolution(grad, filters, None, stride, margins, dilation, False, [0], groups))");
}

// One product of the gradient with the patches that the filters saw. Depthwise filters go tap by tap.
void add_weight_gradient() {
  RuleTable::helper(
      "of_filters(Tensor grad, Tensor input, int[] sizes, int[] stride, int[] padding, int[] dilation, int groups) -> Tensor",
      R"(
      rank = len(stride)
      margins = [0, 0]
      for axis in range(rank):
          margins += [padding[rank - 1 - axis]] * 2
      patches = input.movedim(1, -1)
      if max(padding) > 0:
          patches = torch.constant_pad_nd(patches, margins)
      for axis in range(rank):
          windows = patches.unfold(axis + 1, dilation[axis] * (sizes[axis + 2] - 1) + 1, stride[axis])
          patches = torch.slice(windows.narrow(axis + 1, 0, grad.size(axis + 2)), -1, None, None, dilation[axis])
      pixels = grad.movedim(1, -1)
      taps = ops.relight.product(sizes[2:])
      if sizes[0] == groups and sizes[1] == 1 and taps <= 64:
          sums: List[Tensor] = []
          for tap in range(taps):
              seen, rest = patches, tap
              for axis in range(rank):
                  seen = seen.select(-1, rest % sizes[-1 - axis])
                  rest = rest // sizes[-1 - axis]
              sums.append((pixels * seen).sum(list(range(rank + 1))))
          return torch.stack(sums, 1).view(sizes)
      count = ops.relight.product(pixels.size()[:-1])
      grouped = patches.unflatten(rank + 1, [groups, sizes[1]]).movedim(rank + 2, -1)
      columns = grouped.reshape([count, groups, taps * sizes[1]]).transpose(0, 1)
      products = torch.bmm(pixels.reshape([count, groups, sizes[0] // groups]).permute([1, 2, 0]), columns)
      return products.view([sizes[0]] + sizes[2:] + [sizes[1]]).movedim(-1, 1).contiguous())");
}

void add_convolution(RuleTable& table) {
  add_input_gradient();
  add_weight_gradient();
  RuleTable::helper("per_axis(int[] values, int rank) -> int[]",
                    "return values * rank if len(values) == 1 else values");
  const std::string options = R"(
      rank = grad.dim() - 2
      steps = ops.gradient.per_axis(stride, rank)
      margins = ops.gradient.per_axis(padding, rank)
      gaps = ops.gradient.per_axis(dilation, rank))";
  table.rule("convolution", {{"input", options + R"(
      if not transposed:
          return ops.gradient.of_convolved(grad, weight, input_sizes, steps, margins, gaps, groups)
      whole = torch.convolution(grad, weight, None, steps, margins, gaps, False, [0], groups)
      for axis in range(2, rank + 2):
          whole = whole.narrow(axis, 0, input_sizes[axis])
      return whole)"},
                             {"weight", options + R"(
      if transposed:
          return ops.gradient.of_filters(input, grad, weight_sizes, steps, margins, gaps, groups)
      return ops.gradient.of_filters(grad, input, weight_sizes, steps, margins, gaps, groups))"},
                             {"bias", "grad.sum([0] + list(range(2, grad.dim())))"}});
}

}  // namespace

void add_product_rules(RuleTable& table) {
  add_matrix_products(table);
  add_convolution(table);
}

}  // namespace rl::autodiff
