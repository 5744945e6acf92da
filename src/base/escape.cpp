#include "base/escape.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/error.h"

namespace rl {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};

constexpr Range kControls[] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},  {0x200e, 0x200f},
                               {0x2028, 0x202e}, {0x2066, 0x2069}, {0xfffe, 0xffff}};
constexpr Range kCombining[] = {{0x300, 0x36f}, {0x200b, 0x200d}, {0x20d0, 0x20ff}, {0xfe00, 0xfe0f}};
constexpr Range kWide[] = {{0x1100, 0x115f}, {0x2e80, 0xa4cf}, {0xac00, 0xd7a3},   {0xf900, 0xfaff},
                           {0xfe30, 0xfe6f}, {0xff00, 0xff60}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};

bool is_in(std::span<const Range> ranges, char32_t code) {
  return std::ranges::any_of(ranges,
                             [&](const Range& range) { return range.first <= code && code <= range.last; });
}

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

struct Character {
  char32_t code;
  size_t size;
  bool is_valid;  // otherwise `code` is one stray byte
};

Character first_character(std::string_view text) {
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};  // by size: a smaller code has a shorter form
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto size = static_cast<size_t>(std::countl_one(lead));
  const Character byte{lead, 1, size == 0};
  if (size < 2 || size > 4 || size > text.size()) return byte;
  char32_t code = lead & (0x7f >> size);
  for (const char next : text.substr(1, size - 1)) {
    if (!is_continuation(next)) return byte;
    code = code << 6 | (next & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast[size] || code > 0x10ffff || is_surrogate ? byte : Character{code, size, true};
}

std::string spelled(const Character& character) {
  if (character.code == '\n') return "\\n";
  if (character.code == '\r') return "\\r";
  if (character.code == '\t') return "\\t";
  return text(character.size == 1 ? "\\x{:02x}" : "\\u{:04x}", static_cast<uint32_t>(character.code));
}

std::string escape_except(std::string_view text, std::string_view kept) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character next = first_character(text);
    const bool is_kept = kept.find(text[0]) != std::string_view::npos;
    if (next.is_valid && (is_kept || !is_in(kControls, next.code))) {
      result += text.substr(0, next.size);
    } else {
      result += spelled(next);
    }
    text.remove_prefix(next.size);
  }
  return result;
}

}  // namespace

std::string escape(std::string_view text) { return escape_except(text, ""); }

std::string escape_lines(std::string_view text) { return escape_except(text, "\n\t"); }

std::string shorten(std::string_view text, size_t most) {
  if (text.size() <= most) return std::string(text);
  while (most > 0 && is_continuation(text[most])) --most;
  return std::string(text.substr(0, most)) + "...";
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (!is_in(kCombining, next.code)) width += is_in(kWide, next.code) ? 2 : 1;
    text.remove_prefix(next.size);
  }
  return width;
}

}  // namespace rl
