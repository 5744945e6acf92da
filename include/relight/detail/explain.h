// inspect, graph and report, for the command and the Python package alone. It may change in any release.
#pragma once

#include <variant>

#include "relight/module.h"

namespace relight::detail {

struct Question {
  // A file is loaded, and put in eval mode, only if there is a call to make.
  std::variant<std::filesystem::path, std::span<const std::byte>, Module> model;
  std::string method;  // without one, forward and any hooks
  // With these, the method is called, on copies of them and of the state.
  std::optional<std::vector<Value>> arguments;
  std::vector<Keyword> keywords;
  Options options;
};

struct Answer {
  std::string text;
  std::string json;
  std::string dot;  // of a graph
};

RELIGHT_API Answer inspect(const Question& question);
// `name` is like "forward", "encoder.layers.0.forward" or "encoder.layers.0".
RELIGHT_API std::string source_code(const Question& question, const std::string& name);

// Without a stage: the plan if there are arguments, and otherwise the inlined graph.
RELIGHT_API Answer graph(const Question& question, const std::string& stage, const std::string& scope,
                         bool check);
// Throws, listing the stages, unless this is one.
RELIGHT_API void require_stage(const std::string& stage);

RELIGHT_API void write_report(const Question& question, const std::filesystem::path& output);

}  // namespace relight::detail
