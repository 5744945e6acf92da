// Plain data for scripts and for the report's page: None, numbers, strings, lists and records.
#pragma once

#include <initializer_list>

#include "base/value.h"

namespace rl::inspect {

// Of the JSON that each tool writes.
constexpr int kFormatVersion = 1;

Value record(std::initializer_list<std::pair<const char*, Value>> fields);

template <class Range, class Describe>
Value list_of(const Range& items, Describe describe) {
  Values described;
  for (const auto& item : items) described.emplace_back(describe(item));
  return Value::list(std::move(described));
}

template <class Range>
Value list_of(const Range& items) {
  return list_of(items, [](const auto& item) { return Value(item); });
}

// One line of ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Value& data);

}  // namespace rl::inspect
