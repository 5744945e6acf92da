// Makes one call for each input of a folder or a pattern.
#pragma once

#include "commands.h"

namespace relight::cli {

struct Input {
  std::string name;                // for its results: "cats/1" for in/cats/1.npy, from the pattern in/*/*.npy
  std::vector<std::string> files;  // one from each folder or pattern
  std::string fault;               // why it cannot run, if that is known already
  std::vector<std::string> arguments;
  std::vector<std::string> keywords;
};

// Whether an argument is a folder, or a pattern such as in/*.npy.
bool names_many(const std::string& word);

// Empty for a single call. More than `most_arguments` files are taken for a pattern that the shell expanded.
std::vector<Input> inputs_of(const Call& call, size_t most_arguments);

}  // namespace relight::cli
