#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/value.h"
#include "ir/spec.h"

namespace rl::ir {

class ClassType;
class Type;
using TypePtr = std::shared_ptr<const Type>;
using Types = std::vector<TypePtr>;

// The static type of a value. Types are immutable and compare by structure, classes by identity.
class Type {
 public:
  enum class Kind : uint8_t {
    None,
    Bool,
    Int,
    Float,
    Complex,
    Number,
    String,
    Device,
    Tensor,
    Generator,
    Any,
    Unknown,  // what an unsupported operator returns; it fits everywhere
    List,
    Tuple,
    Dict,
    Union,  // Optional[T] is the union of T and None
    Future,
    Class,     // a module, class, interface, named tuple, enum or native class
    Variable,  // `t` in a schema
  };

  // For the kinds up to Unknown.
  static const TypePtr& of(Kind kind);
  static TypePtr tensor(const TensorSpec& spec);
  static TypePtr list(TypePtr element);
  static TypePtr tuple(Types elements);
  static TypePtr dict(TypePtr key, TypePtr value);
  static TypePtr optional(TypePtr element);
  // Flattens, and drops members that another covers. A single member is returned as it is.
  static TypePtr union_of(const Types& members);
  static TypePtr future(TypePtr element);
  static TypePtr of_class(const ClassType& class_type);
  // In a schema, the class that every enum implements.
  static const TypePtr& any_enum();
  static TypePtr variable(std::string name);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  // A list's or future's element; a tuple's elements; a dict's key and value; a union's members.
  const Types& elements() const { return elements_; }
  const ClassType* class_type() const { return class_type_; }
  // Known only in a specialised graph.
  const TensorSpec* spec() const { return spec_.get(); }
  const std::string& variable_name() const { return variable_name_; }

 private:
  explicit Type(Kind kind, Types elements = {}) : kind_(kind), elements_(std::move(elements)) {}
  static TypePtr share(Type type);

  Kind kind_;
  Types elements_;
  const ClassType* class_type_ = nullptr;
  std::shared_ptr<const TensorSpec> spec_;
  std::string variable_name_;
};

// Ignores tensors' specs.
bool same_type(const Type& a, const Type& b);
// Whether a value of type `type` may stand where `wanted` is expected. Lists and dicts are invariant.
bool is_subtype(const Type& type, const Type& wanted);
// The element types of a tuple or a named tuple.
std::optional<Types> tuple_elements(const Type& type);
// isinstance. Takes stand-ins too.
bool conforms(const Value& value, const Type& type);
// The narrowest type that the value shows. An empty list or dict is taken to hold tensors.
TypePtr type_of(const Value& value);

// As in Python source: "List[Optional[Tensor]]".
std::string to_string(const Type& type);

}  // namespace rl::ir
