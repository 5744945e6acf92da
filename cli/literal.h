#pragma once

#include <functional>
#include <stdexcept>

#include "relight/relight.h"

namespace relight::cli {

// Text that does not parse. On the command line, that is a wrong call.
class SyntaxError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Gives the meaning of an unquoted word that is no number, bool or None.
using WordReader = std::function<Value(std::string_view word)>;

// A number, a bool, None, or what `read_word` makes of anything else.
Value parse_word(std::string_view word, const WordReader& read_word);

// Reads JSON and Python literals: words, quoted strings, [lists], (tuples) and {key: dicts}.
Value parse_literal(std::string_view text, const WordReader& read_word);

// Nothing unless the whole word is such a number.
std::optional<int64_t> parse_int(std::string_view word);
std::optional<double> parse_float(std::string_view word);

}  // namespace relight::cli
