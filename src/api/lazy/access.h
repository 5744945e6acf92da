// What lies behind the public handles of lazy arrays.
#pragma once

#include "api/handles.h"
#include "lazy/overloads.h"
#include "relight/lazy.h"

namespace relight::detail {

struct LazyAccess {
  static rl::lazy::Graph& open(const lazy::Graph& graph) {
    return *static_cast<rl::lazy::Graph*>(graph.graph_.get());
  }
  static const rl::lazy::Overloads& open(const lazy::Operator& op) {
    return *static_cast<const rl::lazy::Overloads*>(op.overloads_.get());
  }
};

}  // namespace relight::detail

namespace rl::api {

using LazyAccess = relight::detail::LazyAccess;

// The calling thread's line, and whether it is inside a NoGrad.
lazy::Context lazy_context();

// The graph of the first array in the value, or null.
lazy::Graph* graph_in(const Value& value);

// Runs body(recorder) with the graph locked.
template <class Body>
auto recording(lazy::Graph& graph, Body body) {
  return guarded([&] {
    const lazy::Graph::Lock lock(graph);
    lazy::Recorder recorder(graph, lazy_context());
    return body(recorder);
  });
}

inline const Value& open_array(const relight::lazy::Array& array) {
  return Access::open(static_cast<const relight::Value&>(array)).value;
}

inline relight::lazy::Array publish_array(Value array) {
  return relight::lazy::Array(publish(std::move(array), nullptr));
}

}  // namespace rl::api
