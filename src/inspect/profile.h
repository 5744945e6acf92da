// Where a call's time, arithmetic and memory go: by module, by operator and by source line.
#pragma once

#include <string>
#include <vector>

#include "runtime/trace.h"

namespace rl::inspect {

// A fused step is shared among its parts in proportion to their FLOPs, or equally if they have none.
struct Cost {
  double seconds = 0;
  double flops = 0;
  double bytes = 0;  // of the tensors made

  Cost& operator+=(const Cost& other);
};

struct ModuleCost {
  std::string path;
  std::string class_name;  // empty for a container, which is never called
  size_t depth = 0;        // the receiver's is zero
  Cost own;
  Cost total;  // with the modules under it
};

// An operator, a source line or a kind of overhead.
struct NamedCost {
  std::string name;  // "aten::conv2d", "model.py:12", "guards"
  std::string text;  // of a source line
  size_t count = 0;  // how many times it ran
  Cost cost;
};

// A bar of a flame chart. Spans nest, and each comes before those inside it.
struct Span {
  enum class Kind : uint8_t { Module, Operator, Overhead };

  Kind kind;
  std::string name;    // a module's path, an operator or a kind of overhead
  std::string detail;  // a module's class, or an operator's source line
  size_t depth = 0;
  double start = 0;  // in seconds from the start of the call
  Cost cost;
  std::string fused_in;  // the step that an operator is a part of, if it has others
};

// The call is the sum of `overhead` and any one of: the modules' own costs, the operators, the lines.
struct Profile {
  std::vector<ModuleCost> modules;   // a tree in preorder, with siblings in the order of their first work
  std::vector<NamedCost> operators;  // the slowest first
  std::vector<NamedCost> lines;      // likewise
  std::vector<NamedCost> overhead;
  std::vector<Span> timeline;

  Cost total;
  double unprofiled_seconds = 0;
  size_t timed_calls = 0;
  size_t arena_bytes = 0;
};

// `inlined` is the graph of the entry that was traced, and `path` is its receiver's.
Profile make_profile(const runtime::Trace& trace, const ir::Graph& inlined, const std::string& path);

// Tables for people. Without `all`, they leave out the smallest rows and say how much those come to.
std::string profile_text(const Profile& profile, bool all);
std::string profile_json(const Profile& profile);
// In the Trace Event format, which Perfetto and chrome://tracing open.
std::string chrome_trace(const Profile& profile);

}  // namespace rl::inspect
