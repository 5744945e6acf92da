// What the printer and the parser of the IR's text form must agree on.
#pragma once

#include <string>
#include <string_view>

#include "ir/type.h"

namespace rl::ir {

// By kind, up to Unknown.
inline constexpr std::string_view kSimpleTypeNames[] = {"NoneType", "bool",      "int", "float",
                                                        "complex",  "Scalar",    "str", "Device",
                                                        "Tensor",   "Generator", "Any", "Unknown"};
static_assert(std::size(kSimpleTypeNames) == static_cast<size_t>(Type::Kind::Unknown) + 1);

// In a string, these characters are written as a backslash and the letter at the same position.
inline constexpr std::string_view kEscaped = "\"\\\n\r\t";
inline constexpr std::string_view kEscapeLetters = "\"\\nrt";

// A name with any other character is quoted.
constexpr bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '.';
}

// A var's name of this form is only its position.
inline bool is_number(std::string_view word) {
  return word.find_first_not_of("0123456789") == std::string_view::npos;
}

// The strides of a spec whose text gives none. Unlike TensorSpec's constructor, it records no guard.
inline Shape implied_strides(const Shape& sizes) {
  Shape strides(sizes.size());
  Dim stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    if (axis > 0 && !sizes[axis].same_as(0)) stride *= sizes[axis];
  }
  return strides;
}

}  // namespace rl::ir
