// PyTorch's autograd, over real tensors or stand-ins alike. The interpreter and the specialiser each drive
// one.
#pragma once

#include "autodiff/history.h"

namespace rl::autodiff {

class Driver {
 public:
  virtual ~Driver() = default;

  // Expands composites, and gives each core operator to Tape::apply.
  virtual Value apply(const ops::Operator& op, const Values& arguments) = 0;
  // Runs a core operator as if there were no tape.
  virtual Value run(const ops::Operator& op, const Values& arguments) = 0;

  // Where a tensor keeps its mark.
  virtual Ref<Counted>& record_of(const Value& tensor) = 0;
  // A tensor with the same elements and no mark, which later writes leave as it is. It must copy nothing
  // until then.
  virtual Value snapshot(const Value& tensor) = 0;

  virtual bool& grad_mode() = 0;
  // What is recorded from now on comes from there.
  virtual const ir::Origin& origin() const = 0;
  virtual void set_origin(const ir::Origin& origin) = 0;
};

// Gives a variable another value for the length of a scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), old_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = old_; }

 private:
  T& variable_;
  T old_;
};

class Tape {
 public:
  explicit Tape(Driver& driver) : driver_(driver) {}
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  // Runs a core operator and records it, if grad mode is on and an argument requires a gradient. It carries
  // out the operators of torch.autograd itself.
  Value apply(const ops::Operator& op, const Values& arguments);
  // Whether any tensor has been given a history yet.
  bool has_recorded() const { return has_recorded_; }

 private:
  using Handler = Value (Tape::*)(const ops::Operator&, const Values&);
  static Handler handler_of(Symbol kind);

  // In tape.cpp.
  Value compute(const ops::Operator& op, const Values& arguments, std::vector<Node::Input> inputs);
  Value take_view(const ops::Operator& op, const Values& arguments);
  Value write(const ops::Operator& op, const Values& arguments);
  Value write_by_index(const ops::Operator& op, const Values& arguments);
  Value change_geometry(const ops::Operator& op, const Values& arguments);
  void link_view(const ops::Operator& op, const Values& arguments, const Value& view);
  void record_write(const Value& target, const Edge& edge);
  void check_writable(const Value& target);
  Ref<Node> make_node(const ops::Operator& op, const Values& arguments, std::span<const Value> results,
                      std::vector<Node::Input> inputs);
  std::vector<Node::Input> tracked_inputs(const ops::Operator& op, const Values& arguments);
  Value saved(const Value& value);
  GradientMark* find_mark(const Value& tensor) { return ops::mark_in(driver_.record_of(tensor)); }
  GradientMark& mark_for(const Value& tensor);

  // In autograd.cpp.
  Value grad(const ops::Operator& op, const Values& arguments);
  Value backward(const ops::Operator& op, const Values& arguments);
  Value query(const ops::Operator& op, const Values& arguments);
  Value require_grad(const ops::Operator& op, const Values& arguments);
  Value forget_history(const ops::Operator& op, const Values& arguments);
  Value retain_grad(const ops::Operator& op, const Values& arguments);
  Value make_tensor(const ops::Operator& op, const Values& arguments);
  void add_to_grad(GradientMark& mark, const Value& gradient);

  Driver& driver_;
  bool has_recorded_ = false;
  // Each holds a `grad` whose history leads back to it, which is a cycle until the tape ends.
  std::vector<Ref<GradientMark>> cycles_;
};

}  // namespace rl::autodiff
