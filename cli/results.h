// A call's result, for people, for scripts and for files.
#pragma once

#include "relight/relight.h"

namespace relight::cli {

// A part of a result that holds no other value.
struct Leaf {
  std::string name;  // "result[1].scores"
  Value value;
  std::optional<std::pair<std::string, size_t>> tap;  // the module that gave it, and which of its calls
};

std::vector<Leaf> leaves_of(const Value& result, const std::string& name = "result");

// Of what run, bench and export print with --json.
constexpr int kJsonVersion = 1;

std::string summary_text(const std::vector<Leaf>& leaves);
// Each is one line, without its end. `files` are those of one input among many.
std::string summary_json(const std::vector<Leaf>& leaves, const std::vector<std::string>& files = {});
std::string failure_json(const std::string& error, const std::vector<std::string>& files);

// The leaves that are tensors or numbers.
std::vector<Tensor> tensors_of(const std::vector<Leaf>& leaves);

}  // namespace relight::cli
