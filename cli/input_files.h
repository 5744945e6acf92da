// The files that hold arguments: .npy, .npz, .safetensors and .json.
#pragma once

#include <optional>

#include "relight/relight.h"

namespace relight::cli {

// A word that names such a file: x.npy, or one array of several, as x.npz[mask].
struct InputFile {
  static std::optional<InputFile> named_by(std::string_view word);

  // A tensor, a dict of tensors, or what JSON holds with the files that it names read too.
  Value read() const;
  // This file and any that it names.
  std::vector<std::filesystem::path> paths() const;

  std::string path;
  std::optional<std::string> array;
};

// Whether the word names such a file, and not a layer graph, which is JSON too.
bool holds_arguments(const std::string& word);

}  // namespace relight::cli
