// The operators of torch.autograd. A method that uses them has a tape (autodiff/tape.h), which gives them
// their meaning; here is what they do without one.
#include "ops/table.h"

namespace rl::ops {
namespace {

Value refuse(Args /*args*/) { fail("gradients are taken only inside a module's methods"); }

// What tracing or export records for a gradient that was taken in Python.
void declare_recorded_gradients(Table& table) {
  const auto declare = [&](const char* head, const char* body) {
    table.composite(text("aten::{} -> Tensor", head), body);
  };
  declare("threshold_backward(Tensor grad_output, Tensor self, Scalar threshold)",
          "return torch.where(self <= threshold, 0, grad_output)");
  declare("tanh_backward(Tensor grad_output, Tensor output)", "return grad_output * (1 - output * output)");
  declare("sigmoid_backward(Tensor grad_output, Tensor output)",
          "return grad_output * (1 - output) * output");
  declare("silu_backward(Tensor grad_output, Tensor self)",
          "return grad_output * (self.sigmoid() * (self * (1 - self.sigmoid()) + 1))");
  declare(
      "softplus_backward(Tensor grad_output, Tensor self, Scalar beta, Scalar threshold)",
      "return torch.where(self * beta > threshold, grad_output, grad_output * torch.sigmoid(self * beta))");
  declare(
      "slice_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt start, SymInt end, SymInt step)",
      "return torch.slice_scatter(grad_output.new_zeros(input_sizes), grad_output, dim, start, end, step)");
  declare("select_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt index)",
          "return torch.select_scatter(grad_output.new_zeros(input_sizes), grad_output, dim, index)");
}

// Each copies `value`, and is an operator for its gradient rule. A solver's holds where those of its steps
// fail, as at a singular matrix. as_rewritten's leads past a write that autograd must not see.
void declare_copies_with_rules(Table& table) {
  const Rule same = [](Args args) -> Specs { return TensorSpec(args.spec(0).dtype, args.spec(0).sizes); };
  const Binder copy = [](Args args, Outputs outputs, Steps& steps) {
    steps.copy(args.tensor(0), outputs[0]);
  };
  for (const char* head :
       {"as_determinant(Tensor value, Tensor A)", "as_pseudo_inverse(Tensor value, Tensor A)",
        "as_cholesky_solution(Tensor value, Tensor B, Tensor lower)",
        "as_rewritten(Tensor value, Tensor earlier)"}) {
    table.kernel(text("relight::{} -> Tensor", head), same, copy);
  }
}

}  // namespace

void declare_autograd(Table& table) {
  const char* options = "bool? retain_graph=None, bool create_graph=False";
  for (
      const char* schema :
      {"aten::grad(Tensor[] outputs, Tensor[] inputs, Tensor?[]? grad_outputs=None, {}, bool allow_unused=False) -> Tensor?[]",
       "aten::backward(Tensor self, Tensor? gradient=None, {}) -> ()",
       "aten::backward.TensorList(Tensor[] tensors, Tensor?[]? grad_tensors=None, {}) -> ()"}) {
    table.function(text(schema, options), refuse).impure();
  }
  const Function none = [](Args) { return Value(); };
  const Function itself = [](Args args) { return args[0]; };
  table.function("prim::grad(Tensor(a) a) -> Tensor(a)", none).symbolic();
  table.function("aten::retain_grad(Tensor(a!) self) -> ()", none).impure();
  table.function("aten::is_leaf(Tensor self) -> bool", [](Args) -> Value { return true; }).symbolic();
  table.function("relight::require_grad(Tensor(a) self, bool requires_grad) -> Tensor(a)", itself).symbolic();
  table.function("relight::forget_history(Tensor(a) self) -> Tensor(a)", itself).symbolic();
  table.composite("aten::requires_grad_(Tensor(a!) self, bool requires_grad=True) -> Tensor(a!)",
                  "return ops.relight.require_grad(self, requires_grad)");
  table.composite("aten::detach_(Tensor(a!) self) -> Tensor(a!)", "return ops.relight.forget_history(self)");
  // The weight itself. It is an operator for its gradient rule, which needs the rest.
  table.view(
      "relight::embedding_table(Tensor(a) weight, Tensor indices, int padding_idx, bool scale_grad_by_freq) -> Tensor(a)",
      [](Args args) { return args.spec(0); });
  declare_recorded_gradients(table);
  declare_copies_with_rules(table);
}

}  // namespace rl::ops
