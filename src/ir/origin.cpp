#include "ir/origin.h"

#include <algorithm>

#include "base/error.h"

namespace rl::ir {
namespace {

constexpr size_t kLongestQuotedLine = 120;

std::string_view text_before(const SourceRange& range) {
  return std::string_view(range.source->text).substr(0, range.begin);
}

size_t line_start(std::string_view before) { return before.rfind('\n') + 1; }

std::string shortened(std::string line) {
  if (line.size() <= kLongestQuotedLine) return line;
  size_t end = kLongestQuotedLine;
  while (end > 0 && (line[end] & 0xc0) == 0x80) --end;  // not inside a UTF-8 character
  return line.substr(0, end) + "...";
}

}  // namespace

SourceRange SourceRange::authored() const {
  if (!source || !source->authored_at) return *this;
  const SourceRange original = source->authored_at(begin);
  return original.source ? original : *this;
}

std::string SourceRange::location() const {
  if (!source) return {};
  const std::string_view before = text_before(*this);
  return text("{}:{}:{}", source->name, source->first_line + std::ranges::count(before, '\n'),
              before.size() - line_start(before));
}

std::string SourceRange::line_text() const {
  if (!source) return {};
  std::string_view line = std::string_view(source->text).substr(line_start(text_before(*this)));
  line = line.substr(0, line.find_first_of("\r\n"));
  return std::string(line.substr(std::min(line.find_first_not_of(" \t"), line.size())));
}

std::string Origin::place() const {
  std::string lines;
  if (frame) {
    const std::string function =
        frame->class_name.empty() ? frame->method : frame->class_name + "." + frame->method;
    lines = frame->path.empty() ? text("  in {}", function) : text("  in {} ({})", frame->path, function);
  }
  if (range.source) {
    const SourceRange original = range.authored();
    const std::string line = shortened(original.line_text());
    lines += text("{}  at {}{}{}", frame ? "\n" : "", original.location(), line.empty() ? "" : "   ", line);
  }
  return lines;
}

}  // namespace rl::ir
