// Classes and functions, and the unit that owns them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/schema.h"

namespace rl::ir {

class Unit;

// A free function or a method. Its body is compiled on first use, so a model loads quickly and a
// method that does not compile harms no other.
class Function {
 public:
  // Fills the graph, whose inputs are the parameters and whose one output is the result. Where the
  // schema has no result type (a null one), the output's type becomes it.
  using Lower = std::function<void(Graph&)>;

  // Makes the schema, on first use, since its types and defaults may lie in other files.
  using Declare = std::function<Schema()>;

  Function(Unit& unit, Schema schema, Lower lower);
  Function(Unit& unit, std::string name, Declare declare, std::function<void(const Schema&, Graph&)> lower);

  const std::string& name() const { return name_; }
  // Compiles the body if the result's type must be inferred.
  const Schema& schema() const;
  // Throws the compile error, each time, if there is one. Safe from any thread.
  const Graph& graph() const;
  Unit& unit() const { return unit_; }

  // From `def` to the end of the body. It has no source if the function was not compiled from any.
  SourceRange definition;

 private:
  void declare() const;
  // Runs a step that must not lead back to this function.
  void without_recursion(FunctionRef<void()> step) const;

  Unit& unit_;
  std::string name_;
  Declare declare_;
  std::function<void(const Schema&, Graph&)> lower_;
  mutable std::optional<Schema> schema_;
  mutable std::unique_ptr<Graph> graph_;
  mutable bool busy_ = false;
};

class ClassType : public Class {
 public:
  // A named tuple's values are plain tuples. An enum's are objects with the fields name and value.
  // A native class has no source, and its values are capsules.
  enum class Flavor : uint8_t { Module, Class, Interface, NamedTuple, Enum, Native };
  enum class Role : uint8_t { Plain, Parameter, Buffer };

  // An object has one slot for each field, in order.
  struct Field {
    std::string name;
    TypePtr type;
    Role role = Role::Plain;
    std::optional<Value> default_value;  // of a named tuple's field
  };

  ClassType(std::string qualified_name, Flavor flavor) : flavor(flavor), name_(std::move(qualified_name)) {}

  // "__torch__.a.___torch_mangle_1.Net"
  const std::string& name() const override { return name_; }
  // "Net"
  std::string short_name() const;
  bool is_module() const { return flavor == Flavor::Module; }

  const std::vector<Field>& fields() const { return fields_; }
  size_t add_field(Field field);
  std::optional<size_t> find_field(std::string_view name) const;

  const std::vector<std::unique_ptr<Function>>& methods() const { return methods_; }
  // Throws if the name is taken.
  Function& add_method(std::unique_ptr<Function> method);
  const Function* find_method(std::string_view name) const;
  // Takes back all but the first `count`, after a definition failed.
  void keep_methods(size_t count) { methods_.resize(count); }

  Flavor flavor;
  // `Final` attributes, which take no slot, and an enum's members.
  std::vector<std::pair<std::string, Value>> constants;

 private:
  std::string name_;
  std::vector<Field> fields_;
  std::map<std::string, size_t, std::less<>> slots_;
  std::vector<std::unique_ptr<Function>> methods_;
};

inline const ClassType& class_of(const Object& object) { return static_cast<const ClassType&>(*object.type); }

// Supplies, to one unit, operators that the table lacks.
class Fallback {
 public:
  virtual ~Fallback() = default;
  // Each is an ops::Operator that lasts as long as this does. The caller holds the unit's mutex.
  virtual std::span<const Schema* const> overloads(Symbol kind) = 0;
};

// Owns a program's classes and functions. Types and objects point into it without owning it.
class Unit {
 public:
  // Asked to define a qualified name that is not there yet. It may do nothing.
  using Importer = std::function<void(Unit&, const std::string& qualified_name)>;

  void set_importer(Importer importer) { importer_ = std::move(importer); }

  // These throw if the name is taken.
  ClassType& add_class(const std::string& qualified_name, ClassType::Flavor flavor);
  Function& add_function(const std::string& qualified_name, std::unique_ptr<Function> function);
  // Takes back a class that nothing refers to, after its definition failed.
  void remove_class(const std::string& qualified_name);
  // Null if there is none, even after importing.
  ClassType* find_class(const std::string& qualified_name);
  const Function* find_function(const std::string& qualified_name);

  // Held while anything is imported or compiled.
  std::recursive_mutex& mutex() { return mutex_; }

  // Null unless the user asked for one.
  std::unique_ptr<Fallback> fallback;

 private:
  std::recursive_mutex mutex_;
  Importer importer_;
  std::map<std::string, std::unique_ptr<ClassType>> classes_;
  std::map<std::string, std::unique_ptr<Function>> functions_;
};

// "a.___torch_mangle_123.foo" gives "a.foo".
std::string strip_mangling(std::string_view qualified_name);

}  // namespace rl::ir
