#include "ir/author.h"

#include <algorithm>

namespace rl::ir {

bool is_pytorch_file(std::string_view file) {
  std::string path(file);
  std::ranges::replace(path, '\\', '/');
  return path.find("-packages/torch/") != std::string::npos || path.find("/torch/nn/") != std::string::npos;
}

SourceRange authors_range(const Origin& origin) {
  SourceRange own = origin.range.authored();
  if (!own.source || !is_pytorch_file(own.source->name)) return own;
  for (const Frame* frame = origin.frame.get(); frame; frame = frame->caller.get()) {
    SourceRange call = frame->call_site.authored();
    // A call that the debug records leave out, as a trace's do, is no line of the author's.
    if (call.source && !call.source->authored_at && !is_pytorch_file(call.source->name)) return call;
  }
  return own;
}

}  // namespace rl::ir
