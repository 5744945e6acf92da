#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace rl::ir {

struct Source;

struct SourceRange {
  std::shared_ptr<const Source> source;
  uint32_t begin = 0;  // in bytes
  uint32_t end = 0;

  // Where the model's author wrote this, if the archive says so; otherwise this range.
  SourceRange authored() const;
  // "model.py:12:15", with the column counted from zero as PyTorch does. Empty without a source.
  std::string location() const;
  // Counted as in the author's file. Zero without a source.
  int64_t line_number() const;
  // The line on which the range starts, without its indentation.
  std::string line_text() const;
};

struct Source {
  std::string name;
  std::string text;
  int64_t first_line = 1;
  // For code that an archive holds: the author's range behind an offset, or one with no source.
  std::function<SourceRange(uint32_t offset)> authored_at;
  // A trace records only a file and a line, so `text` is no code.
  bool is_traced = false;
  // Where each line starts, filled on first use.
  mutable std::shared_ptr<const std::vector<uint32_t>> line_starts;
};

// One call on the way from the entry method to a node. All nodes of that call share it.
struct Frame {
  std::shared_ptr<const Frame> caller;
  SourceRange call_site;
  std::string path;        // of the module instance: "up.0.fc"; a free function has its caller's
  std::string class_name;  // unqualified, without mangling; empty for a free function
  std::string method;
  // In a layer graph, where a module's work may have been folded into another's.
  bool has_lost_bounds = false;
};

struct Origin {
  std::shared_ptr<const Frame> frame;
  SourceRange range;

  std::string scope() const { return frame ? frame->path : std::string(); }
  // Each module on the way, then the calls within the last: "top(Net).up.0(Unit).forward".
  std::string chain() const;
  // The lines of an error that say where it happened:
  //   in body.1.fc (Linear.forward)
  //   at model.py:18:16   return self.fc(x)
  std::string place() const;
};

}  // namespace rl::ir
