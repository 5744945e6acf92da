// One use of an operator, as its lowering sees it.
#pragma once

#include <unordered_map>

#include "export/onnx/arrays.h"
#include "ops/operator.h"

namespace rl::onnx {

struct Argument {
  enum class Kind : uint8_t {
    Other,  // `constant`: None, a string or a device
    Tensor,
    Number,
    List,         // `items`
    RunTimeList,  // a sequence of tensors, or a vector of numbers
  };

  Kind kind = Kind::Other;
  Term term;
  Term imaginary;  // ONNX has no complex arithmetic, so such a value is its two parts
  std::vector<Argument> items;
  Value constant;
};

// Accessors that give plain numbers throw if the argument is known only at run time.
class Call {
 public:
  size_t size() const { return arguments.size(); }
  const Argument& operator[](size_t index) const { return arguments.at(index); }
  // False for None, and for a parameter that this overload lacks.
  bool has(size_t index) const;
  // Beyond the last if there is no such parameter.
  size_t find(std::string_view parameter) const;

  // A tensor or a number. Absent for None.
  Term term(size_t index) const;
  // The same, in the result's dtype.
  Term converted(size_t index) const;
  // Rounded to `common`, by default the result's dtype, and then widened for arithmetic.
  Term operand(size_t index) const;
  Term operand(size_t index, DType common) const;
  // The dtype to which PyTorch promotes two arguments.
  DType common_dtype(size_t first, size_t second) const;
  // The items of a list.
  Terms terms(size_t index) const;

  int64_t integer(size_t index) const;
  Sizes integers(size_t index) const;
  // For a list in which a single number stands for `count`.
  Sizes integers(size_t index, int64_t count) const;
  bool flag(size_t index) const { return integer(index) != 0; }
  double real(size_t index) const;
  const std::string& string(size_t index) const { return arguments.at(index).constant.string(); }
  // An axis of the first argument, or of a tensor of that rank, counted from the front.
  int64_t axis(size_t index) const;
  int64_t axis(size_t index, int64_t rank) const;
  // Several axes of the first argument, in order. The argument is a list or one number.
  Sizes axes(size_t index) const;

  const ops::Operator* op;
  std::vector<Argument> arguments;
  TermType result;  // the first, or the parts of a complex one
  bool has_complex_result = false;
  int64_t opset;

 private:
  [[noreturn]] void not_constant(size_t index) const;
};

// A term for each result, in any dtype that converts to the right one. A complex result is two terms.
struct Results : Terms {
  Results(std::initializer_list<Term> terms);
  Results(const Terms& terms);
  Results(const Term& only);
  ~Results();
};

// It throws Error for a call that ONNX cannot express. A composite is then expanded instead.
using Lowering = Results (*)(const Call&);

// Names are separated by spaces. Those of the aten and prim namespaces are unqualified. A lowering serves
// all overloads of its names, those on plain numbers included.
class Lowerings {
 public:
  void add(std::string_view names, Lowering lowering);
  // For an operator that only moves or adds the elements of the arguments in the mask `linear_in`, and so
  // treats the two parts of complex numbers alike.
  void add_linear(std::string_view names, unsigned linear_in, Lowering lowering);
  // For calls with a complex argument or result.
  void add_complex(std::string_view names, Lowering lowering);

  bool has(const ops::Operator& op) const;
  Terms lower(const Call& call) const;

 private:
  struct Entry {
    Lowering real = nullptr;
    Lowering complex = nullptr;
    unsigned linear_in = 0;
  };

  void for_each_entry(std::string_view names, FunctionRef<void(Entry&)> change);
  const Entry* find(const ops::Operator& op) const;

  std::unordered_map<std::string_view, Entry> entries_;
};

const Lowerings& lowerings();

// A 0-d tensor as a vector, for the operators that take either.
Term with_an_axis(const Term& x);
// Undoes that, if the call's result is 0-d.
Term shaped_as_result(const Call& call, const Term& x);
// Between a complex value and a tensor whose last axis holds the two parts.
Term to_pairs(const Term& real, const Term& imaginary);
Terms from_pairs(const Term& pairs);

}  // namespace rl::onnx
