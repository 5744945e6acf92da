// Lets bindings say which line of their user's program records an operator.
#pragma once

#include "relight/lazy.h"

namespace relight::detail {

struct SourceLine;

RELIGHT_API std::shared_ptr<const SourceLine> make_source_line(std::string file, int64_t number,
                                                               int64_t column, std::string text);

// While it lives, what this thread records comes from `line`, which may be null.
class RELIGHT_API AtSourceLine {
 public:
  explicit AtSourceLine(std::shared_ptr<const SourceLine> line);
  AtSourceLine(const AtSourceLine&) = delete;
  AtSourceLine& operator=(const AtSourceLine&) = delete;
  ~AtSourceLine();

 private:
  std::shared_ptr<const SourceLine> line_;
  const SourceLine* outer_;
};

// For a `with` block, whose two ends are two calls: one on the way in, and minus one on the way out.
RELIGHT_API void add_no_grad_depth(int change);

}  // namespace relight::detail
