#pragma once

#include "relight/relight.h"

namespace relight::cli {

// Each word is a .npy file, a random tensor such as f32[1,3], a literal, a bracketed mix of those, or else
// text. Throws SyntaxError for a word that starts as one of them and goes wrong.
std::vector<Value> parse_arguments(const std::vector<std::string>& words, uint64_t seed);

// Each word is NAME=VALUE, with a value as above.
std::vector<Keyword> parse_keywords(const std::vector<std::string>& words, uint64_t seed);

}  // namespace relight::cli
