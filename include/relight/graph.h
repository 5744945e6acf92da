// Read-only views of a method's code. Each keeps its module alive.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "relight/value.h"

namespace relight {

class Block;
class Function;
class Node;

namespace detail {

class View {
 protected:
  const void* target() const { return target_; }

 private:
  friend Access;
  std::shared_ptr<Receiver> owner_;
  const void* target_ = nullptr;
};

}  // namespace detail

class RELIGHT_API Type : detail::View {
 public:
  // As in source code: "Optional[Tensor]", or for a class "__torch__.m".
  std::string name() const;
  bool is_class() const;
  // Throws unless this is a class with that method.
  Function get_method(std::string_view name) const;

 private:
  friend detail::Access;
  Type() = default;
};

// A value in a graph. It is assigned once.
class RELIGHT_API Var : detail::View {
 public:
  // From the source, if it has one there. Not unique.
  std::string name() const;
  Type type() const;
  // What computes it. Nothing for a block's input.
  std::optional<Node> node() const;

  bool operator==(const Var& other) const { return target() == other.target(); }
  size_t hash() const { return std::hash<const void*>()(target()); }

 private:
  friend detail::Access;
  Var() = default;
};

class RELIGHT_API Node : detail::View {
 public:
  // "aten::linear"
  std::string kind() const;
  // The path of the module instance that runs it: "up.0.fc". Only an inlined graph has scopes.
  std::string scope() const;
  // Each module on the way to it, then the calls within the last: "top(Net).up.0(Unit).forward".
  std::string chain() const;
  // "model.py:12:15"
  std::string source() const;

  std::vector<Var> inputs() const;
  std::vector<Var> outputs() const;
  // The branches of a prim::If, or the body of a prim::Loop.
  std::vector<Block> blocks() const;

  std::vector<std::string> attribute_names() const;
  // An attribute that holds a type gives the type's name.
  Value attribute(std::string_view name) const;

  bool operator==(const Node& other) const { return target() == other.target(); }
  size_t hash() const { return std::hash<const void*>()(target()); }

 private:
  friend detail::Access;
  Node() = default;
};

class RELIGHT_API Block : detail::View {
 public:
  std::vector<Var> inputs() const;
  // In order, without the nodes of nested blocks.
  std::vector<Node> nodes() const;
  std::vector<Var> outputs() const;

 private:
  friend detail::Access;
  Block() = default;
};

// A method's graph takes the receiver first.
class RELIGHT_API Graph : detail::View {
 public:
  Block body() const;
  std::vector<Var> inputs() const { return body().inputs(); }
  std::vector<Node> nodes() const { return body().nodes(); }
  std::vector<Var> outputs() const { return body().outputs(); }
  // In PyTorch's text form.
  std::string to_string() const;

 private:
  friend detail::Access;
  Graph() = default;
};

// A method of a class, apart from any instance.
class RELIGHT_API Function : detail::View {
 public:
  std::string name() const;
  // Without the receiver: "forward(x: Tensor, rate: int = 16000) -> Tensor".
  std::string signature() const;
  // As written: calls are still prim::CallMethod and prim::CallFunction nodes.
  Graph graph() const;

 protected:
  Function() = default;

 private:
  friend detail::Access;
};

}  // namespace relight
