#include "progress.h"

#include <fmt/core.h>

#include <iostream>

#include "relight/detail/batch.h"

namespace relight::cli {

Progress::Progress(size_t total) : total_(total), is_visible_(detail::standard_error_is_terminal()) {}

void Progress::show(size_t done, size_t failed) const {
  if (!is_visible_) return;
  constexpr size_t kWidth = 24;
  std::string line =
      fmt::format("[{:<{}}] {}/{}", std::string(kWidth * done / total_, '#'), kWidth, done, total_);
  if (failed > 0) line += fmt::format(", {} failed", failed);
  if (done > 0) {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
    line += fmt::format(", {:.0f} s left",
                        spent.count() * static_cast<double>(total_ - done) / static_cast<double>(done));
  }
  std::cerr << line + "\r";
}

void Progress::hide() const {
  if (is_visible_) std::cerr << "\r\x1b[K";
}

}  // namespace relight::cli
