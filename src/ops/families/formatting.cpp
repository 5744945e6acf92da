// Turning values into text, and aligning it.
#include "ops/lengths.h"
#include "ops/printing.h"
#include "ops/python_slice.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

const Value& next_argument(Args args, size_t& used) {
  if (++used >= args.size()) fail("too few arguments for the format '{}'", args.string(0));
  return args[used];
}

// TorchScript knows only the empty field, {}.
Value format(Args args) {
  const std::string& pattern = args.string(0);
  std::string result;
  size_t start = 0;
  size_t used = 0;
  for (size_t at = pattern.find("{}"); at != std::string::npos; at = pattern.find("{}", start)) {
    append_checked(result, pattern.substr(start, at - start) + printed(next_argument(args, used)));
    start = at + 2;
  }
  return result + pattern.substr(start);
}

std::string percent_field(char code, const Value& value) {
  switch (code) {
    case 's': return printed(value);
    case 'd':
    case 'i': return std::to_string(truncate_to_int(value));
    case 'e': return text("{:e}", value.to_float());
    case 'E': return text("{:E}", value.to_float());
    case 'f':
    case 'F': return text("{:f}", value.to_float());
    case 'c': return value.is_string() ? value.string() : std::string(1, static_cast<char>(value.to_int()));
    default: fail("%{} is not a format that TorchScript knows", code);
  }
}

Value percent_format(Args args) {
  const std::string& pattern = args.string(0);
  std::string result;
  size_t used = 0;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const bool is_marked = pattern[at] == '%';
    if (is_marked && ++at == pattern.size()) fail("the format '{}' ends in a lone %", pattern);
    const bool is_field = is_marked && pattern[at] != '%';
    append_checked(result,
                   is_field ? percent_field(pattern[at], next_argument(args, used)) : pattern.substr(at, 1));
  }
  if (used + 1 != args.size()) fail("too many arguments for the format '{}'", pattern);
  return result;
}

size_t missing_width(Args args) {
  const int64_t size = std::ssize(args.string(0));
  return string_room(std::max(args.integer(1), size) - size);
}

Value padded(Args args, size_t before) {
  if (args.string(2).size() != 1) fail("expected one character to fill with, found '{}'", args.string(2));
  const char fill = args.string(2)[0];
  return std::string(before, fill) + args.string(0) + std::string(missing_width(args) - before, fill);
}

// As in Python, an odd width puts the spare character on the left.
Value center(Args args) { return padded(args, (missing_width(args) + (args.integer(1) & 1)) / 2); }

}  // namespace

void declare_formatting(Table& table) {
  table.function("aten::str(t elem) -> str", [](Args args) -> Value { return printed(args[0]); });
  table.function("aten::format(str self, ...) -> str", format);
  table.function("aten::percentFormat(str self, ...) -> str", percent_format);
  table.function("aten::hex(int i) -> str",
                 [](Args args) -> Value { return text("{:#x}", args.integer(0)); });
  table.function("aten::bin(int i) -> str",
                 [](Args args) -> Value { return text("{:#b}", args.integer(0)); });
  table.function("aten::oct(int i) -> str", [](Args args) -> Value {
    return text("{:o}", args.integer(0)).insert(args.integer(0) < 0 ? 1 : 0, "0o");
  });
  table.function(R"(aten::center(str self, int width, str fillchar=" ") -> str)", center);
  table.function(R"(aten::ljust(str self, int width, str fillchar=" ") -> str)",
                 [](Args args) { return padded(args, 0); });
  table.function(R"(aten::rjust(str self, int width, str fillchar=" ") -> str)",
                 [](Args args) { return padded(args, missing_width(args)); });
  table.function("aten::zfill(str self, int width) -> str",
                 [](Args args) -> Value { return std::string(missing_width(args), '0') + args.string(0); });
}

}  // namespace rl::ops
