// Text from a model's file, made safe to show.
#pragma once

#include <string>
#include <string_view>

namespace rl {

// Valid UTF-8 on one line, which a terminal shows and does not obey. Control characters, marks that reorder
// text and stray bytes become \n, \x1b or \u202e. Letters of any script stay, and so does what is escaped.
std::string escape(std::string_view text);
// The same, but line feeds and tabs stay.
std::string escape_lines(std::string_view text);

// At most `most` bytes, cut between characters, and then "..." if there was more.
std::string shorten(std::string_view text, size_t most);

// How many columns escaped text takes in a terminal: two for East Asian letters, none for combining marks.
size_t display_width(std::string_view text);

}  // namespace rl
