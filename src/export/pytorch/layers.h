// Recognises the modules that are torch.nn's own layers, and recovers their constructors' arguments.
#pragma once

#include "export/pytorch/summary.h"
#include "export/pytorch/survey.h"
#include "export/pytorch/syntax.h"

namespace rl::pytorch {

struct RecurrentCall {
  // Positions among the method's arguments: the sequence, then any initial states.
  std::vector<size_t> inputs;
  // Made of the operator's results: the output, then the final states.
  Term result;
};

struct Layer {
  ExprPtr constructor;  // null if the module is no such layer
  // It was traced in eval mode, so it must stay in that mode to act as it did.
  bool needs_eval = false;
  // For each method of a traced recurrent layer, which has its own order of arguments and results.
  std::map<std::string, RecurrentCall> calls;
};

// Collects a constructor's arguments, and checks that the layer that it makes has just the module's state.
class LayerDraft {
 public:
  explicit LayerDraft(const Object& module) : module(module), name(ir::class_of(module).short_name()) {}

  // These two throw if there is none. A setting is an attribute or a constant of the class.
  const Value& setting(const std::string& key) const;
  const Tensor& tensor(const std::string& key) const { return setting(key).tensor(); }
  bool has_setting(const std::string& key) const { return find_setting(key); }
  bool has_tensor(const std::string& key) const { return has_setting(key) && setting(key).is_tensor(); }

  void positional(const std::string& key, const Value& value);
  void option(const std::string& key, const Value& value, const char* usual);
  void expect_parameter(const std::string& key, const Sizes& sizes);
  void expect_buffer(const std::string& key, const Sizes& sizes);
  void expect_child(const std::string& key) { expected_.insert(key); }
  ExprPtr finish();

  const Object& module;
  std::string name;
  Exprs arguments;
  std::optional<DType> dtype;

 private:
  const Value* find_setting(const std::string& key) const;
  void expect_tensor(const std::string& key, const Sizes& sizes, ir::ClassType::Role role);

  std::set<std::string> expected_;
};

// Throws unless the condition holds. The module is then written out as a class.
void require(bool condition);

// For the layers that are one operator, scripted or traced. It throws if the summary is anything else.
void read_operator_layer(LayerDraft& draft, const Summary& summary);
// For scripted layers whose code is long, and for traced recurrent ones. False for other names.
bool read_large_layer(LayerDraft& draft, FunctionRef<ExprPtr(const Object&)> constructor_of);
RecurrentCall read_traced_recurrence(LayerDraft& draft, const Summary& summary);

// forward, and the forward1 and forward__0 that tracing and overloading add.
bool is_forward(std::string_view method);

class Layers {
 public:
  explicit Layers(const Survey& survey) : survey_(survey) {}

  const Layer& of(const Object& module);
  // Whether every instance is such a layer. Code is shared by class, so one exception spoils it for all.
  bool covers(const ir::ClassType& type);

 private:
  Layer recognize(const Object& module);

  const Survey& survey_;
  std::map<const Object*, Layer> layers_;
};

}  // namespace rl::pytorch
