// A segment's tensor work.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "program.h"

namespace relight::python::capture {

// A weight's elements, in memory where plans may fold and pack them.
struct WeightCopy {
  std::optional<Tensor> tensor;
  std::optional<int64_t> version;  // of a frozen weight, when it was copied
  int changes = 0;
};

// The copies that a function's graphs share.
class WeightCopies {
 public:
  std::shared_ptr<WeightCopy> of(const Py& tensor, bool is_frozen);

 private:
  // A frozen copy is never compared, so it goes by the address of the elements too.
  std::map<std::pair<PyObject*, void*>, std::weak_ptr<WeightCopy>> copies_;
};

class Graph : public std::enable_shared_from_this<Graph> {
 public:
  struct Input {
    enum class Use : uint8_t {
      Borrowed,
      Compared,  // through a copy, if that still equals it
      Frozen,    // through a copy, until PyTorch counts a write
      Number,
      Lazy,
    };

    size_t variable;
    Register source;
    Form form;
    Use use;
    bool is_written = false;
    std::shared_ptr<WeightCopy> copy;
  };

  Graph(std::shared_ptr<const detail::capture::Recorder> recorder, std::vector<Input> inputs,
        std::vector<size_t> outputs, bool is_lazy);

  // Gives the outputs. If it throws, no input has changed.
  Pys run(const Pys& registers);

  // For explain().
  Py description() const;
  bool is_differentiable() const;

  // The calls that were recorded, for PyTorch to repeat where our own gradients will not do.
  Py replay;

 private:
  Pys forward(const Pys& arguments);
  Pys backward(const Py& wanted, const Py& arguments);
  Value value_of(const Input& input, const Py& object);
  Pys run_with_gradients(const Pys& arguments);

  std::shared_ptr<const detail::capture::Recorder> recorder_;
  std::vector<Input> inputs_;
  std::vector<size_t> outputs_;
  bool is_differentiable_ = false;
  Options options_;
  Module module_;
  bool is_lazy_;
  std::map<std::vector<size_t>, Module> gradient_modules_;  // by the outputs that have a gradient
};

}  // namespace relight::python::capture
