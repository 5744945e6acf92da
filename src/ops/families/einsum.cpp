// einsum gives every operand one dimension for each label, then multiplies them from left to right.
#include <algorithm>
#include <map>

#include "ops/table.h"

namespace rl::ops {
namespace {

constexpr std::string_view kEllipsis = "...";

int64_t letter_count(std::string_view term) {
  return std::ssize(term) - (term.find(kEllipsis) == term.npos ? 0 : 3);
}

// A letter's label is its code. The `hidden` dimensions of an ellipsis count up to -1, so that they
// line up from the right.
Sizes labels_of(std::string_view term, int64_t hidden) {
  Sizes labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t at = 0; at < term.size(); at += at == ellipsis ? kEllipsis.size() : 1) {
    if (at == ellipsis) {
      for (int64_t label = -hidden; label < 0; ++label) labels.push_back(label);
      continue;
    }
    const int lower = term[at] | ('a' ^ 'A');
    if (lower < 'a' || lower > 'z') fail("a subscript must be a letter, found '{}' in '{}'", term[at], term);
    labels.push_back(term[at]);
  }
  return labels;
}

std::vector<Sizes> operand_labels(std::string_view terms, const std::vector<TensorSpec>& operands) {
  const int64_t count = std::ranges::count(terms, ',') + 1;
  if (count != std::ssize(operands)) fail("the equation has {} operands, found {}", count, operands.size());
  std::vector<Sizes> all;
  for (const TensorSpec& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    all.push_back(labels_of(term, operand.rank() - letter_count(term)));
    if (std::ssize(all.back()) != operand.rank())
      fail("the subscripts '{}' do not fit shape {}", term, operand.sizes);
  }
  return all;
}

using Uses = std::map<int64_t, int>;

Sizes result_labels(std::optional<std::string_view> term, const Uses& uses) {
  Sizes labels;
  if (!term) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = labels_of(*term, uses.empty() ? 0 : -uses.begin()->first);
  for (const int64_t label : labels) {
    if (!uses.contains(label) || std::ranges::count(labels, label) > 1) {
      fail("the result's subscript '{}' is repeated or in no operand", static_cast<char>(label));
    }
  }
  return labels;
}

// Gives each operand's labels, the result's rank and the number of labels. Labels are numbered from
// zero, beginning with the result's.
Value parse_equation(Args args) {
  std::string spaceless = args.string(0);
  std::erase(spaceless, ' ');
  const std::string_view equation = spaceless;
  const size_t arrow = equation.find("->");
  std::vector<Sizes> operands = operand_labels(equation.substr(0, arrow), args.specs(1));
  Uses uses;
  for (const Sizes& labels : operands) {
    for (const int64_t label : labels) ++uses[label];
  }
  Sizes order =
      result_labels(arrow == equation.npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), uses);
  const size_t rank = order.size();
  for (const auto& [label, count] : uses) {
    if (std::ranges::count(order, label) == 0) order.push_back(label);
  }
  for (Sizes& labels : operands) {
    for (int64_t& label : labels) label = std::ranges::find(order, label) - order.begin();
  }
  return Value::tuple({Value::list(Values(operands.begin(), operands.end())), rank, order.size()});
}

void declare_arrangements(Table& table) {
  table.composite("relight::by_label(Tensor(a) self, int[] labels, int count) -> Tensor(a)", R"(
    result, axes = self, labels[:]
    for label in range(count):
        if label not in axes:
            result = result.unsqueeze(-1)
            axes.append(label)
        for _ in range(axes.count(label) - 1):
            first = axes.index(label)
            axes.remove(label)
            second = axes.index(label) + 1
            axes.remove(label)
            if result.size(first) != result.size(second):
                raise RuntimeError("a repeated subscript has different sizes in shape {}".format(self.size()))
            result = result.diagonal(0, first, second)
            axes.append(label)
    return result.permute([axes.index(label) for label in range(count)]))");
  table.composite("relight::merge_axes(Tensor(a) self, int[][] groups, int[] units) -> Tensor(a)", R"(
    order: List[int] = []
    sizes = [1] * len(groups)
    for i in range(len(groups)):
        for axis in groups[i]:
            order.append(axis)
            sizes[i] = sizes[i] * self.size(axis)
    return self.permute(order + units).reshape(sizes))");
}

// Sums the product of two tensors over some axes, which stay, with size one.
void declare_contraction(Table& table) {
  // An export says no for a size that varies, and so `contract` must be right for either answer.
  table.function("relight::is_unit(int size) -> bool", [](Args args) -> Value { return args.dim(0) == 1; })
      .symbolic();
  table.composite("relight::contract(Tensor a, Tensor b, int[] summed) -> Tensor", R"(
    sizes = torch._infer_size(a.size(), b.size())
    left, right = a, b
    batch: List[int] = []
    rows: List[int] = []
    columns: List[int] = []
    inner: List[int] = []
    for axis in range(len(sizes)):
        a_lacks, b_lacks = ops.relight.is_unit(a.size(axis)), ops.relight.is_unit(b.size(axis))
        if a_lacks == b_lacks:
            (inner if axis in summed and not a_lacks else batch).append(axis)
        elif b_lacks:
            left = left.sum([axis], True) if axis in summed else left
            rows.append(axis)
        else:
            right = right.sum([axis], True) if axis in summed else right
            columns.append(axis)
    if len(inner) == 0:
        return left * right
    shared = [sizes[axis] if axis in batch or axis in inner else -1 for axis in range(len(sizes))]
    product = torch.bmm(ops.relight.merge_axes(left.expand(shared), [batch, rows, inner], columns),
                        ops.relight.merge_axes(right.expand(shared), [batch, inner, columns], rows))
    order = batch + rows + columns + inner
    product = product.view([1 if axis in summed else sizes[axis] for axis in order])
    return product.permute([order.index(axis) for axis in range(len(order))]))");
}

}  // namespace

void declare_einsum(Table& table) {
  table
      .function("relight::parse_einsum(str equation, Tensor[] operands) -> (int[][], int, int)",
                parse_equation)
      .symbolic();
  declare_arrangements(table);
  declare_contraction(table);
  table.composite("aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor", R"(
    labels, rank, count = ops.relight.parse_einsum(equation, tensors)
    result = ops.relight.by_label(tensors[0], labels[0], count)
    if len(tensors) == 1 and count > rank:
        result = result.sum([axis for axis in range(rank, count)], True)
    for i in range(1, len(tensors)):
        summed = [axis for axis in range(rank, count)]
        for later in labels[i + 1:]:
            for label in later:
                if label in summed:
                    summed.remove(label)
        result = ops.relight.contract(result, ops.relight.by_label(tensors[i], labels[i], count), summed)
    return result.view(result.size()[:rank]))");
}

}  // namespace rl::ops
