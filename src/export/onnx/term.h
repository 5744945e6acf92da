// Expressions over ONNX's operators. Building one has no effect: the emitter turns those that are used
// into nodes.
#pragma once

#include <functional>
#include <optional>

#include "base/error.h"
#include "export/onnx/model.h"

namespace rl::onnx {

// A size that only the running model knows.
inline constexpr int64_t kUnknown = -1;

struct TermType {
  DType dtype;  // never complex
  Sizes sizes;
  bool is_sequence = false;  // of such tensors
};

struct Expression;

class Term {
 public:
  struct Data {
    TermType type;
    std::string name;  // of a value that is in the graph already, or the one that a constant would like
    Tensor constant;
    bool is_literal = false;
    std::shared_ptr<const Expression> source;
    size_t index = 0;  // among the source's results
  };

  // An optional input that is left out.
  Term();
  // A literal takes the dtype of the operand that it meets.
  Term(int number);
  Term(int64_t number);
  Term(double number);
  explicit Term(const Tensor& constant, std::string name = {});
  // With no name, a parameter of a body.
  explicit Term(const TermType& type, std::string name = {});
  explicit Term(Data data);
  // Out of line, since lowerings are made of little else.
  Term(const Term& other);
  Term& operator=(const Term& other);
  ~Term();

  explicit operator bool() const { return data_ != nullptr; }
  const Data& data() const;
  const TermType& type() const { return data().type; }
  DType dtype() const { return type().dtype; }
  const Sizes& sizes() const { return type().sizes; }
  int64_t rank() const { return std::ssize(sizes()); }
  // Null unless it is a constant.
  const Tensor& constant() const { return data().constant; }
  // The value of a 0-d constant. Only integers and bools have the first.
  std::optional<int64_t> integer() const;
  std::optional<double> real() const;

 private:
  std::shared_ptr<const Data> data_;
};

using Terms = std::vector<Term>;

struct Attribute {
  Attribute(const char* name, Setting setting);
  Attribute(const Attribute& other);
  ~Attribute();

  const char* name;
  Setting setting;
};
using Attributes = std::initializer_list<Attribute>;

// A subgraph. The emitter asks for the results while it fills that graph.
struct Body {
  const char* name;
  Terms parameters;
  std::function<Terms()> results;
};

struct Expression {
  std::string type;
  Terms inputs;
  std::vector<Attribute> attributes;
  std::vector<Body> bodies;
  size_t result_count = 1;
};

Sizes unknown_sizes(int64_t rank);

Terms results_of(Expression expression, const std::vector<TermType>& types);
Term node(std::string_view type, const Terms& inputs, const TermType& result, Attributes attributes = {});
// With a result of the first input's dtype.
Term node(std::string_view type, const Terms& inputs, int64_t rank, Attributes attributes = {});
// With a result like the first input.
Term apply(std::string_view type, const Terms& inputs, Attributes attributes = {});

// A Loop. `step` gives the next carried values, and then any that are to be stacked over the trips.
Terms repeat(const Term& trips, const Terms& carried,
             FunctionRef<Terms(const Term& trip, const Terms& carried)> step);

}  // namespace rl::onnx
