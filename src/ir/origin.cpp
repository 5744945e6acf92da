#include "ir/origin.h"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "base/error.h"
#include "base/escape.h"
#include "ir/author.h"

namespace rl::ir {
namespace {

constexpr size_t kLongestQuotedLine = 120;

const std::vector<uint32_t>& line_starts(const Source& source) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!source.line_starts) {
    std::vector<uint32_t> starts = {0};
    for (size_t at = source.text.find('\n'); at != std::string::npos; at = source.text.find('\n', at + 1)) {
      starts.push_back(static_cast<uint32_t>(at + 1));
    }
    source.line_starts = std::make_shared<const std::vector<uint32_t>>(std::move(starts));
  }
  return *source.line_starts;
}

struct Position {
  size_t line;  // from zero
  size_t line_start;
  size_t column;
};

Position position_of(const SourceRange& range) {
  const std::vector<uint32_t>& starts = line_starts(*range.source);
  const size_t offset = std::min<size_t>(range.begin, range.source->text.size());
  const size_t line = std::ranges::upper_bound(starts, offset) - starts.begin() - 1;
  return {line, starts[line], offset - starts[line]};
}

// "fc" for "up.0.fc" under "up.0". A module that was passed as an argument may lie anywhere.
std::string_view relative_path(std::string_view path, const std::string& outer) {
  return !outer.empty() && path.starts_with(outer + ".") ? path.substr(outer.size() + 1) : path;
}

}  // namespace

SourceRange SourceRange::authored() const {
  if (!source || !source->authored_at) return *this;
  SourceRange original = source->authored_at(begin);
  // A function's name is recorded as a constant, which may have no place. The call's bracket has one.
  if (!original.source && end > begin) original = source->authored_at(end - 1);
  return original.source ? original : *this;
}

std::string SourceRange::location() const {
  if (!source) return {};
  return text("{}:{}:{}", source->name, line_number(), position_of(*this).column);
}

int64_t SourceRange::line_number() const {
  return source ? source->first_line + static_cast<int64_t>(position_of(*this).line) : 0;
}

std::string SourceRange::line_text() const {
  if (!source) return {};
  std::string_view line = std::string_view(source->text).substr(position_of(*this).line_start);
  line = line.substr(0, line.find_first_of("\r\n"));
  return std::string(line.substr(std::min(line.find_first_not_of(" \t"), line.size())));
}

std::string Origin::chain() const {
  std::vector<const Frame*> frames;
  for (const Frame* each = frame.get(); each; each = each->caller.get()) frames.push_back(each);
  std::string modules;
  std::string calls;
  for (const Frame* each : frames | std::views::reverse) {
    if (!each->caller || each->path != each->caller->path) {
      modules += each->caller ? text(".{}", relative_path(each->path, each->caller->path))
                              : text("top{}{}", each->path.empty() ? "" : ".", each->path);
      if (!each->class_name.empty()) modules += text("({})", each->class_name);
      calls.clear();
    }
    calls += "." + each->method;
  }
  return modules + calls;
}

std::string Origin::place() const {
  std::string lines;
  if (frame) {
    const std::string function =
        frame->class_name.empty() ? frame->method : frame->class_name + "." + frame->method;
    lines =
        escape(frame->path.empty() ? text("  in {}", function) : text("  in {} ({})", frame->path, function));
  }
  if (range.source) {
    const SourceRange original = authors_range(*this);
    const std::string line = escape(shorten(original.line_text(), kLongestQuotedLine));
    lines += text("{}  at {}{}{}", frame ? "\n" : "", escape(original.location()), line.empty() ? "" : "   ",
                  line);
  }
  return lines;
}

}  // namespace rl::ir
