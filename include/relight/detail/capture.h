// Records the operators that a Python program calls, without running them, and makes modules of them.
#pragma once

#include <memory>
#include <optional>

#include "relight/module.h"

namespace relight::detail::capture {

// All of a tensor but its elements.
struct Form {
  DType dtype = DType::Float32;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  bool requires_grad = false;

  bool operator==(const Form&) const = default;
};

// An argument or a result. Python tells a dtype from an int, so this does too.
struct Term {
  enum class Kind : uint8_t {
    None,
    Bool,
    Int,
    Float,
    String,
    DType,
    MemoryFormat,
    Layout,
    Device,  // the CPU
    Tensor,  // the variable numbered `integer`
    Number,  // likewise: a float that each call supplies, and which is `real` in this one
    List,
    Tuple,
  };

  Kind kind = Kind::None;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Term> items;
};

struct SourceLine {
  std::string file;
  int64_t number = 0;
  int64_t column = 0;
  std::string text;
};

struct Place {
  size_t frame = 0;
  SourceLine line;
};

struct Call {
  std::string name;        // "aten::add"
  bool is_method = false;  // the first argument is then the parameter named self, wherever that is
  std::vector<Term> arguments;
  std::vector<std::pair<std::string, Term>> keywords;
  bool grad_enabled = false;
  Place place;
};

struct Variable {
  Form form;
  size_t base = 0;  // the first variable over the same memory
  bool is_input = false;
  bool is_written = false;
  bool gains_by_packing = false;  // a product reads it many times over
};

// An input that a module holds as an attribute.
struct Attribute {
  enum class Role : uint8_t { Plain, Parameter, Buffer };

  size_t variable;
  std::string path;
  Role role;
  Tensor value;
};

// What computing some variables takes.
struct Needs {
  std::vector<size_t> inputs;
  std::vector<std::string> operators;
};

// An operator on the way of a gradient has no rule for it.
class RELIGHT_API MissingGradient : public Error {
 public:
  using Error::Error;
  ~MissingGradient() override;
};

class RELIGHT_API Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // These give numbers from zero up.
  size_t add_input(const Form& form, std::string name);
  size_t add_number(std::string name);
  size_t add_frame(const std::optional<Place>& caller, std::string path, std::string class_name,
                   std::string method);

  // Throws if there is no such operator, if it rejects the arguments, or if a graph cannot hold it.
  // The recorder is of no further use then.
  Term record(const Call& call);

  size_t call_count() const;
  size_t variable_count() const;
  Variable variable(size_t number) const;
  const std::string& input_name(size_t number) const;

  // Writes to inputs count too, and so do operators that may refuse their elements.
  Needs needs(const std::vector<size_t>& outputs) const;
  // One of `outputs` that requires a gradient, and from which another such is computed.
  std::optional<size_t> inner_output(const std::vector<size_t>& outputs) const;
  // One of `views` from which an output that requires a gradient is computed.
  std::optional<size_t> inner_view(const std::vector<size_t>& views,
                                   const std::vector<size_t>& outputs) const;

  // forward() takes needs(outputs).inputs, and returns a tuple that starts with the outputs.
  Module module(const std::vector<size_t>& outputs, const Options& options) const;
  // forward() takes `inputs` and a gradient for each output. It returns a gradient or None for each input.
  Module gradient_module(const std::vector<size_t>& inputs, const std::vector<size_t>& outputs,
                         const Options& options) const;
  // A model of its own, whose forward() checks the shapes of `inputs` and returns `result`.
  Module model(const std::vector<size_t>& inputs, const Term& result,
               const std::vector<Attribute>& attributes, const Options& options) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A copy that plans may fold and pack, when it is given as an argument.
RELIGHT_API Tensor frozen_copy(const Tensor& tensor);

}  // namespace relight::detail::capture
