// The interpreter's tape. Only a method that uses autograd has one.
#pragma once

#include "autodiff/tape.h"
#include "interp/program.h"
#include "ir/unit.h"

namespace rl::interp {

enum class AutogradUse : uint8_t {
  None,
  Marks,      // reads or sets requires_grad or grad, and otherwise runs as under no_grad
  Gradients,  // calls grad or backward
};

// Of an inlined graph. A call through an interface may lead to any method of that name under `root`.
AutogradUse autograd_use(const ir::Graph& graph, const Value& root);

class Recording final : public autodiff::Driver {
 public:
  // `body` is that of the method that was called from outside.
  explicit Recording(const Code& body) : body_(body) {}

  // This thread's, or null.
  static Recording*& current() {
    thread_local Recording* recording = nullptr;
    return recording;
  }

  autodiff::Tape& tape() { return tape_; }
  const Code& body() const { return body_; }

  Value apply(const ops::Operator& op, const Values& arguments) override;
  Value run(const ops::Operator& op, const Values& arguments) override;
  Ref<Counted>& record_of(const Value& tensor) override { return tensor.tensor().gradient_record(); }
  Value snapshot(const Value& tensor) override;
  bool& grad_mode() override;
  const ir::Origin& origin() const override { return origin_; }
  void set_origin(const ir::Origin& origin) override { origin_ = origin; }

 private:
  const Code& body_;
  ir::Origin origin_;
  autodiff::Tape tape_{*this};
};

}  // namespace rl::interp
