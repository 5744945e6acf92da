// The values of string and number tokens.
#include <algorithm>
#include <charconv>
#include <limits>

#include "base/error.h"
#include "frontend/script/lexer.h"

namespace rl::script {
namespace {

template <class Number, class... Base>
std::errc read_whole(std::string_view digits, Number& number, Base... base) {
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number, base...);
  return stop == end ? error : std::errc::invalid_argument;
}

void append_utf8(std::string& out, uint32_t code) {
  if (code < 0x80) {
    out += static_cast<char>(code);
    return;
  }
  const int continuations = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xFF80 >> continuations) | (code >> (6 * continuations)));
  for (int i = continuations - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

// Each of these takes the text after a backslash, and returns how much of it the escape is.

size_t append_code_point(std::string& out, std::string_view escape) {
  const size_t length = escape[0] == 'x' ? 2 : escape[0] == 'u' ? 4 : 8;
  uint32_t code = 0;
  if (escape.size() <= length || read_whole(escape.substr(1, length), code, 16) != std::errc() ||
      code > 0x10FFFF) {
    fail("\\{} needs a code point of {} hexadecimal digits", escape[0], length);
  }
  append_utf8(out, code);
  return length + 1;
}

// PyTorch prints a byte above 127 as a negative number, with digits that count down from '0'.
size_t append_octal(std::string& out, std::string_view escape) {
  const std::string_view digits = escape.substr(0, 3);
  const bool negative = digits.size() == 3 && digits.find_first_not_of("0/.-,+*)") == std::string_view::npos;
  const size_t length = negative ? 3 : std::min(digits.find_first_not_of("01234567"), digits.size());
  int byte = 0;
  for (const char digit : digits.substr(0, length)) byte = byte * 8 + (digit - '0');
  out += length ? static_cast<char>(byte) : '\\';
  return length;
}

size_t append_escape(std::string& out, std::string_view escape) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  if (escape.starts_with('\n')) return 1;
  if (escape.starts_with("\r\n")) return 2;
  if (const size_t index = kLetters.find(escape[0]); index != std::string_view::npos) {
    out += kMeanings[index];
    return 1;
  }
  const bool hexadecimal = escape[0] == 'x' || escape[0] == 'u' || escape[0] == 'U';
  return hexadecimal ? append_code_point(out, escape) : append_octal(out, escape);
}

double float_value(std::string_view digits) {
  double value = 0;
  const std::errc error = read_whole(digits, value);
  if (error == std::errc::result_out_of_range) {
    return digits.find('-') == std::string_view::npos ? std::numeric_limits<double>::infinity() : 0.0;
  }
  if (error != std::errc()) fail("'{}' is not a number", digits);
  return value;
}

int64_t int_value(std::string_view digits, int base, bool negated) {
  uint64_t magnitude = 0;
  const std::errc error = read_whole(digits.substr(base == 10 ? 0 : 2), magnitude, base);
  if (error == std::errc::invalid_argument) fail("'{}' is not a number", digits);
  if (error != std::errc() || magnitude > (uint64_t{1} << 63) - (negated ? 0 : 1)) {
    fail("{} does not fit in a 64-bit int", digits);
  }
  return static_cast<int64_t>(negated ? 0 - magnitude : magnitude);
}

int base_of(std::string_view digits) {
  if (digits.size() < 2 || digits[0] != '0') return 10;
  switch (digits[1]) {
    case 'x':
    case 'X': return 16;
    case 'o':
    case 'O': return 8;
    case 'b':
    case 'B': return 2;
    default: return 10;
  }
}

}  // namespace

StringToken::StringToken(const Token& token) {
  const std::string_view prefix = token.text.substr(0, token.text.find_first_of("'\""));
  const std::string_view quoted = token.text.substr(prefix.size());
  const uint32_t quotes = quoted.size() >= 6 && quoted[1] == quoted[0] ? 3 : 1;
  raw = prefix.find_first_of("rR") != std::string_view::npos;
  formatted = prefix.find_first_of("fF") != std::string_view::npos;
  contents = {token.span.begin + static_cast<uint32_t>(prefix.size()) + quotes, token.span.end - quotes};
}

std::string unescape(std::string_view contents) {
  std::string out;
  for (size_t i = 0; i < contents.size(); ++i) {
    if (contents[i] == '\\' && i + 1 < contents.size()) {
      i += append_escape(out, contents.substr(i + 1));
    } else if (!contents.substr(i).starts_with("\r\n")) {
      out += contents[i];
    }
  }
  return out;
}

Value number_value(std::string_view digits, bool negated) {
  std::string plain(digits);
  std::erase(plain, '_');
  const int base = base_of(plain);
  const double sign = negated ? -1 : 1;
  if (plain.ends_with('j') || plain.ends_with('J')) {
    plain.pop_back();
    return Complex{0, sign * float_value(plain)};
  }
  if (base == 10 && plain.find_first_of(".eE") != std::string::npos) return sign * float_value(plain);
  return int_value(plain, base, negated);
}

}  // namespace rl::script
