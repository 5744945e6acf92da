#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontend/script/ast.h"

namespace rl::script {

// Keywords are names, because archives also use them for attributes.
struct Token {
  enum class Kind : uint8_t { Name, Number, String, Punctuation, Newline, Indent, Dedent, Body, End };

  Kind kind;
  Span span;
  std::string_view text;
};

struct Tokens {
  std::vector<Token> tokens;        // the last is End
  std::vector<Span> type_comments;  // what follows each "# type:"
};

enum class Bodies : uint8_t {
  Read,
  Skip,  // each function's body is one Body token
};

// Reads a span of the text, whose first line may have any indentation. `position` follows the progress, so
// that it gives the place of an error.
Tokens tokenize(std::string_view text, Span span, Bodies bodies, Span& position);

// The parts of a String token.
struct StringToken {
  explicit StringToken(const Token& token);

  bool raw = false;
  bool formatted = false;
  Span contents;
};

// Replaces backslash escapes.
std::string unescape(std::string_view contents);
// The int, float or complex value of a Number token.
Value number_value(std::string_view digits, bool negated);

}  // namespace rl::script
