// Each var is reduced to the form p(x) + q(x) * f(r(x)), with polynomials p, q and r, so that the order
// in which an author wrote the factors does not matter.

#include <array>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "ops/table.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace rl::passes {
namespace {

using kernels::LaneCode;
using Cubic = std::array<double, 4>;  // lowest power first

// A few roundings to float32. Constants that an author cut short define another function.
constexpr double kTolerance = 5e-7;
constexpr size_t kMaxParts = 16;

struct Form {
  ir::Var* x;
  Cubic plain = {};
  Cubic factor = {};
  LaneCode function = LaneCode::Identity;  // while there is none
  Cubic argument = {};
  std::vector<ir::Node*> parts;
};

Cubic combined(const Cubic& a, const Cubic& b, double weight) {
  Cubic result = a;
  for (size_t power = 0; power < a.size(); ++power) result[power] += weight * b[power];
  return result;
}

std::optional<Cubic> product(const Cubic& a, const Cubic& b) {
  Cubic result = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

bool is_polynomial(const Form& form) { return form.function == LaneCode::Identity; }

Form affine(Form form, double scale, double shift) {
  form.plain = combined({shift}, form.plain, scale);
  form.factor = combined({}, form.factor, scale);
  return form;
}

std::optional<Form> multiplied(Form a, const Form& b) {
  const std::optional<Cubic> plain = product(a.plain, b.plain);
  const std::optional<Cubic> factor = product(a.factor, b.plain);
  if (!is_polynomial(b) || !plain || !factor) return std::nullopt;
  a.plain = *plain;
  a.factor = *factor;
  return a;
}

std::optional<Form> apply_unary(const kernels::LaneOp& op, Form x) {
  switch (op.code) {
    case LaneCode::Affine: return affine(x, op.a, op.b);
    case LaneCode::DivideBy: return affine(x, 1 / double{op.a}, 0);
    case LaneCode::Square: return multiplied(x, x);
    case LaneCode::Cube: {
      const std::optional<Form> square = multiplied(x, x);
      return square ? multiplied(*square, x) : std::nullopt;
    }
    case LaneCode::Erf:
    case LaneCode::Tanh:
    case LaneCode::Sigmoid:
      if (!is_polynomial(x)) return std::nullopt;
      return Form{x.x, {}, {1}, op.code, x.plain, std::move(x.parts)};
    default: return std::nullopt;
  }
}

std::optional<Form> apply_binary(LaneCode code, Form a, Form b) {
  if (is_polynomial(a)) std::swap(a, b);
  if (a.x != b.x || !is_polynomial(b)) return std::nullopt;
  a.parts.insert(a.parts.end(), b.parts.begin(), b.parts.end());
  if (code == LaneCode::Mul) return multiplied(std::move(a), b);
  if (code != LaneCode::Add) return std::nullopt;
  a.plain = combined(a.plain, b.plain, 1);
  return a;
}

bool is_close(const Cubic& given, const Cubic& wanted) {
  return std::ranges::equal(given, wanted,
                            [](double a, double b) { return std::abs(a - b) <= kTolerance * std::abs(b); });
}

bool matches(const Form& form, const Form& known) {
  return form.function == known.function && is_close(form.plain, known.plain) &&
         is_close(form.factor, known.factor) && is_close(form.argument, known.argument);
}

bool replace(const Form& form, ir::Builder& builder) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static const Form gelu{nullptr, {0, 0.5}, {0, 0.5}, LaneCode::Erf, {0, 1 / std::numbers::sqrt2}};
  static const Form gelu_tanh{nullptr, {0, 0.5}, {0, 0.5}, LaneCode::Tanh, {0, kSlope, 0, 0.044715 * kSlope}};
  static const Form silu{nullptr, {}, {0, 1}, LaneCode::Sigmoid, {0, 1}};
  if (matches(form, silu)) return add_fused(builder, ops::table().get("aten::silu"), {form.x}, form.parts);
  const bool is_exact = matches(form, gelu);
  if (!is_exact && !matches(form, gelu_tanh)) return false;
  return add_fused(builder, ops::table().get("aten::gelu"),
                   {form.x, builder.constant(is_exact ? "none" : "tanh")}, form.parts);
}

}  // namespace

void recognize_activations(ir::Graph& graph) {
  std::unordered_map<const ir::Var*, Form> forms;
  const auto form_of = [&](ir::Var* var) {
    const auto found = forms.find(var);
    return found == forms.end() ? Form{var, {0, 1}} : found->second;
  };
  rewrite_nodes(graph, [&](ir::Node& node, ir::Builder& builder) {
    const std::optional<LaneNode> lane = lane_node(node.output());
    if (!lane || !is_float32(lane->x) || spec_of(lane->x).rank() != spec_of(node.output()).rank())
      return false;
    std::optional<Form> form = lane->op.is_unary()
                                   ? apply_unary(lane->op, form_of(lane->x))
                                   : apply_binary(lane->op.code, form_of(lane->x), form_of(lane->y));
    if (!form || form->parts.size() > kMaxParts) return false;
    form->parts.push_back(&node);
    if (replace(*form, builder)) return true;
    forms.emplace(node.output(), std::move(*form));
    return false;
  });
}

}  // namespace rl::passes
