#include <array>
#include <map>

#include "ir/prim.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"
#include "passes/gradients.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

using ir::Builder;
using ir::Node;
using ir::Var;

// A longer sum needs the pairwise order of a reduction to stay accurate.
constexpr int64_t kLongestSum = 1024;
// Packing and threads pay for a larger matrix.
constexpr int64_t kLargestThinProduct = 4096;

const ops::Operator& named(std::string_view name) { return ops::table().get(name); }

bool is(const Node* node, std::string_view name) { return node && node->schema == &named(name); }

bool is_number(const Var* var, double number) {
  const Value* value = ir::constant_of(var);
  return value && (value->is_int() || value->is_float()) && value->to_float() == number;
}

bool is_float(const Var* var) { return is_float32(var) || spec_of(var).dtype == DType::Float64; }

bool has_form_of(const Var* a, const Var* b) {
  return spec_of(a).dtype == spec_of(b).dtype &&
         std::ranges::equal(spec_of(a).sizes, spec_of(b).sizes, &ir::Dim::same_as);
}

// Makes the node's output a view of `var`, in the output's shape.
bool take_over(Builder& builder, Node& node, Var* var) {
  Var* sizes = builder.constant(ir::to_value(spec_of(node.output()).sizes),
                                ir::Type::list(ir::Type::of(ir::Type::Kind::Int)));
  return add_fused(builder, named("aten::reshape"), {var, sizes}, std::array{&node}) != nullptr;
}

// Each slice's gradient is padded to the whole and added. Slices that do not overlap can be joined instead.
class SliceJoiner {
 public:
  SliceJoiner(const Uses& uses, Builder& builder) : uses_(uses), builder_(builder) {}

  bool replace(Node& sum) {
    if (!is_plain_sum(&sum) || is_plain_sum(uses_.only_reader(sum.output()))) return false;
    for (ir::Vars left = {sum.inputs[0], sum.inputs[1]}; !left.empty();) {
      Var* term = left.back();
      left.pop_back();
      if (is_plain_sum(term->node) && uses_.only_reader(term)) {
        left.insert(left.end(), {term->node->inputs[0], term->node->inputs[1]});
      } else if (!add_slice(term)) {
        others_.push_back(term);
      }
    }
    if (slice_count_ < 2) return false;
    others_.push_back(joined(spec_of(sum.output())));
    return take_over(builder_, sum, total_of(others_));
  }

 private:
  static bool is_plain_sum(const Node* node) {
    return is(node, "aten::add.Tensor") && is_number(node->inputs[2], 1) && is_float(node->output()) &&
           has_form_of(node->inputs[0], node->output()) && has_form_of(node->inputs[1], node->output());
  }

  bool add_slice(const Var* term) {
    const Node* pad = term->node;
    if (!is(pad, "aten::constant_pad_nd") || !is_number(pad->inputs[2], 0)) return false;
    const Values& margins = ir::constant_of(pad->inputs[1])->items();
    const auto is_zero = [](const Value& margin) { return identical(margin, 0); };
    if (margins.size() < 2 || !std::all_of(margins.begin(), margins.end() - 2, is_zero)) return false;
    const int64_t axis = spec_of(term).rank() - std::ssize(margins) / 2;
    const ir::Dim before = ir::dim_of(margins[margins.size() - 2]);
    const ir::Dim size = spec_of(pad->inputs[0]).size(axis);
    if ((slice_count_ && axis != axis_) || !before.is_constant() || !size.is_constant()) return false;
    if (before < 0 || ir::dim_of(margins.back()) < 0) return false;
    const std::pair range(before.hint(), before.hint() + size.hint());
    const auto crosses = [&](const auto& other) {
      return other.first != range && other.first.first < range.second && range.first < other.first.second;
    };
    if (size == 0 || std::ranges::any_of(slices_, crosses)) return false;
    axis_ = axis;
    slices_[range].push_back(pad->inputs[0]);
    ++slice_count_;
    return true;
  }

  Var* total_of(const ir::Vars& terms) {
    Var* total = terms[0];
    for (Var* term : std::span(terms).subspan(1))
      total = add_operator(builder_, named("aten::add.Tensor"), {total, term, builder_.constant(1)});
    return total;
  }

  Var* joined(const ir::TensorSpec& whole) {
    ir::Vars parts;
    const auto add_gap = [&](ir::Dim size) {
      if (size == 0) return;
      ir::Shape sizes = whole.sizes;
      sizes[axis_] = size;
      Var* none = builder_.constant(Value());
      parts.push_back(add_operator(builder_, named("aten::full"),
                                   {builder_.constant(ir::to_value(sizes)), builder_.constant(0.0),
                                    builder_.constant(whole.dtype), none, none, none}));
    };
    int64_t end = 0;
    for (const auto& [range, terms] : slices_) {
      add_gap(range.first - std::exchange(end, range.second));
      parts.push_back(total_of(terms));
    }
    add_gap(whole.size(axis_) - end);
    const ops::Operator& cat = named("aten::cat");
    Var* list = builder_.add(ir::prim::ListConstruct, parts, {cat.parameters[0].type})->output();
    return add_operator(builder_, cat, {list, builder_.constant(axis_)});
  }

  const Uses& uses_;
  Builder& builder_;
  int64_t axis_ = 0;
  size_t slice_count_ = 0;
  std::map<std::pair<int64_t, int64_t>, ir::Vars> slices_;
  ir::Vars others_;
};

Var* sum_of_products(Builder& builder, Var* x, Var* y, Var* axes) {
  return add_operator(builder, named("relight::sum_of_products"), {x, y, axes});
}

bool replace_sum(const Uses& uses, Node& sum, Builder& builder) {
  if (!is(&sum, "aten::sum.dim_IntList") || is_none(sum.inputs[1]) || !is_none(sum.inputs[3])) return false;
  Var* terms = sum.inputs[0];
  const int64_t count = spec_of(terms).numel().hint();
  if (!is_float(terms) || count > kLongestSum * spec_of(sum.output()).numel().hint()) return false;
  if (ir::constant_of(sum.inputs[1])->items().empty()) return false;
  const Node* product = terms->node;
  const DType dtype = spec_of(terms).dtype;
  if (!is(product, "aten::mul.Tensor") || uses.count(terms) != 1) return false;
  if (spec_of(product->inputs[0]).dtype != dtype || spec_of(product->inputs[1]).dtype != dtype) return false;
  return take_over(builder, sum,
                   sum_of_products(builder, product->inputs[0], product->inputs[1], sum.inputs[1]));
}

// A batch of outer products, or of products with a vector.
bool replace_thin_product(Node& node, Builder& builder) {
  if (!is(&node, "aten::bmm") || !is_float(node.output())) return false;
  const ir::TensorSpec left = spec_of(node.inputs[0]);
  const ir::Dim columns = spec_of(node.output()).size(2);
  if (left.size(1).hint() * left.size(2).hint() * columns.hint() > kLargestThinProduct) return false;
  const auto turned = [&](Var* var) {
    return add_operator(builder, named("aten::transpose.int"),
                        {var, builder.constant(1), builder.constant(2)});
  };
  Var* x = node.inputs[0];
  Var* y = node.inputs[1];
  if (left.size(2).same_as(1)) {
    // The longer side goes innermost.
    const bool turns = left.size(1).hint() > columns.hint();
    Var* product = add_operator(builder, named("aten::mul.Tensor"),
                                turns ? ir::Vars{turned(x), turned(y)} : ir::Vars{x, y});
    return take_over(builder, node, turns ? turned(product) : product);
  }
  if (columns.same_as(1))
    return take_over(builder, node, sum_of_products(builder, x, turned(y), builder.constant(Sizes{2})));
  if (!left.size(1).same_as(1)) return false;
  return take_over(builder, node, sum_of_products(builder, turned(x), y, builder.constant(Sizes{1})));
}

// where(y != 0, x, 0) without the mask, so that it fuses.
bool replace_mask(Node& where, Builder& builder) {
  if (!is(&where, "aten::where.ScalarOther") || !is_number(where.inputs[2], 0)) return false;
  const Node* test = where.inputs[0]->node;
  if (!is(test, "aten::ne.Scalar") || !is_number(test->inputs[1], 0)) return false;
  if (!is_float32(test->inputs[0]) || !is_float32(where.inputs[1])) return false;
  const Tensor zero = ops::number_as_tensor(0, DType::Float32);
  const ir::Vars inputs = {test->inputs[0], where.inputs[1],
                           builder.constant(zero, ir::Type::tensor(ir::TensorSpec(zero)))};
  return add_fused(builder, named("relight::where_nonzero"), inputs, std::array{&where}) != nullptr;
}

// A reshape that changes nothing would keep its neighbours from fusing.
void drop_idle_reshapes(ir::Graph& graph) {
  for (Node* node : graph.body().nodes) {
    for (Var*& input : node->inputs) {
      while (is(input->node, "aten::reshape") && has_form_of(input, input->node->inputs[0]))
        input = input->node->inputs[0];
    }
  }
}

}  // namespace

void simplify_gradients(ir::Graph& graph) {
  const auto rewrite = [&](FunctionRef<bool(const Uses&, Node&, Builder&)> replace) {
    eliminate_dead_code(graph);
    const Uses uses(graph);
    rewrite_nodes(graph, [&](Node& node, Builder& builder) { return replace(uses, node, builder); });
  };
  eliminate_dead_code(graph);
  merge_repeats(graph);
  rewrite([](const Uses& uses, Node& node, Builder& builder) {
    return SliceJoiner(uses, builder).replace(node);
  });
  rewrite([](const Uses& uses, Node& node, Builder& builder) {
    return replace_sum(uses, node, builder) || replace_thin_product(node, builder) ||
           replace_mask(node, builder);
  });
  drop_idle_reshapes(graph);
  merge_repeats(graph);
}

}  // namespace rl::passes
