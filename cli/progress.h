#pragma once

#include <chrono>
#include <cstddef>

namespace relight::cli {

// A bar on the last line of standard error, if that is a terminal.
class Progress {
 public:
  explicit Progress(size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { hide(); }

  void show(size_t done, size_t failed) const;
  // Frees the line for other output.
  void hide() const;

 private:
  size_t total_;
  bool is_visible_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace relight::cli
