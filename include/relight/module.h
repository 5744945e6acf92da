#pragma once

#include <filesystem>
#include <map>

#include "relight/graph.h"

namespace relight {

struct Options {
  // Zero means the cores that the process may use, by its affinity mask and its container's quota.
  int threads = 0;
  // Without it, the interpreter runs one operator at a time.
  bool optimize = true;
};

// A method of one instance.
class RELIGHT_API Method : public Function {
 public:
  // Results share no memory with the module's weights or state.
  Value operator()(Span<Value> arguments = {}, Span<Keyword> keywords = {}) const;

  // Compiles and allocates for such a call now. The state and the arguments stay as they are.
  void prepare(Span<Value> arguments = {}, Span<Keyword> keywords = {}) const;

  // Copies the tensors and numbers of the result, in order, into `outputs`, which must have their
  // shapes and dtypes. After prepare(), a model with fixed shapes allocates nothing here.
  void run_into(Span<Value> arguments, Span<Tensor> outputs) const;

  // With every call replaced by its body, and a scope on every node.
  Graph inlined_graph() const;

 private:
  friend detail::Access;
  Method() = default;

  std::shared_ptr<detail::Binding> binding_;
};

// A handle to an instance of a TorchScript class or module. Copies of a handle are the same instance.
class RELIGHT_API Object {
 public:
  // "__torch__.m"
  std::string class_name() const;
  bool is_module() const;

  std::vector<std::string> attribute_names() const;
  // A property counts as one.
  bool has_attribute(std::string_view name) const;
  // Tensors and containers are copies: later calls do not change them, nor they the instance.
  Value attribute(std::string_view name) const;
  // The attribute must exist and the value must have its type. Tensors and containers are copied.
  void set_attribute(std::string_view name, const Value& value) const;

  std::vector<std::string> method_names() const;
  bool has_method(std::string_view name) const;
  Method get_method(std::string_view name) const;

 private:
  friend detail::Access;
  Object() = default;

  std::shared_ptr<detail::Receiver> receiver_;
};

using StateDict = std::vector<std::pair<std::string, Tensor>>;

// A model or one of its submodules. Any thread may use it, but a model runs one call at a time and the
// others wait: give each thread a clone().
class RELIGHT_API Module : public Object {
 public:
  // A module of the new class __torch__.NAME, with no methods until define(). Each attribute has the type of
  // its first value, and tensors are buffers.
  explicit Module(std::string_view name, const Options& options = {}, Span<Keyword> attributes = {});
  // Throws unless the object is a module.
  explicit Module(const Object& object);

  // Compiles the methods in TorchScript source and adds them to the module's class.
  void define(std::string_view source) const;

  Value forward(Span<Value> arguments = {}, Span<Keyword> keywords = {}) const;
  // forward(), between the hooks that the module was saved with, if it has any.
  // The method "__call__" is there only then, and does the same.
  Value operator()(Span<Value> arguments = {}, Span<Keyword> keywords = {}) const;
  // Prepares operator(), which for a module without hooks is forward().
  void prepare(Span<Value> arguments = {}, Span<Keyword> keywords = {}) const;

  // These set `training` here and in every submodule.
  Module train(bool training = true) const;
  Module eval() const { return train(false); }

  // Shares the weights, and has its own state.
  Module clone() const;

  // `path` is as in named_modules(): "encoder.layers.0".
  Module submodule(std::string_view path) const;
  // This module, with an empty name, and then every module under it, once each.
  std::vector<std::pair<std::string, Module>> named_modules() const;

  // Copies of the parameters and buffers. They take no memory until one side writes.
  StateDict state_dict() const;
  // Changes nothing unless every key and shape fits. Without `strict`, keys may be missing.
  void load_state_dict(const StateDict& state, bool strict = true) const;

  // What torch.jit.save was given as _extra_files.
  const std::map<std::string, std::string>& extra_files() const;
};

// Reads what torch.jit.save or torch.export.save wrote, always onto the CPU. Nothing refers to the file or
// the bytes afterwards.
RELIGHT_API Module load(const std::filesystem::path& path, const Options& options = {});
RELIGHT_API Module load(std::span<const std::byte> bytes, const Options& options = {});

}  // namespace relight
