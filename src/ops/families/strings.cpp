// TorchScript's strings are bytes: lengths count them, and only ASCII has letters, digits and case.
#include <algorithm>
#include <functional>

#include "ops/lengths.h"
#include "ops/python_slice.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

constexpr std::string_view kSpaces = " \t\n\v\f\r\x1c\x1d\x1e\x1f";
constexpr size_t kNowhere = std::string::npos;

Value characters(Args args) {
  Values result;
  for (const char c : args.string(0)) result.emplace_back(std::string(1, c));
  return Value::list(std::move(result));
}

Value character_at(Args args) {
  return args.string(0).substr(wrap_position(args.integer(1), args.string(0).size()), 1);
}

Value code_of(Args args) {
  if (args.string(0).size() != 1) fail("expected one character, found {}", args.string(0).size());
  return static_cast<uint8_t>(args.string(0)[0]);
}

Value from_code(Args args) {
  const int64_t code = args.integer(0);
  if (code < 0 || code > 255) fail("a character's code must be from 0 to 255, found {}", code);
  return std::string(1, static_cast<char>(code));
}

template <class Compare>
Value compare(Args args) {
  return Compare()(args.string(0), args.string(1));
}

Value join_strings(Args args) {
  int64_t length = 0;
  for (const Value& item : args[1].items()) length += std::ssize(item.string()) + std::ssize(args.string(0));
  string_room(length);
  return join(args[1].items(), args.string(0), [](const Value& item) { return item.string(); });
}

Value concatenate(Args args) {
  string_room(std::ssize(args.string(0)) + std::ssize(args.string(1)));
  return args.string(0) + args.string(1);
}

void declare_sequence(Table& table) {
  table.function("aten::len.str(str s) -> int", [](Args args) -> Value { return args.string(0).size(); });
  table.function("aten::__getitem__.str(str s, int index) -> str", character_at);
  table.function("aten::slice.str(str string, int? start=None, int? end=None, int step=1) -> str",
                 [](Args args) -> Value { return python_slice(args.string(0), args); });
  table.function("aten::list(str t) -> str[]", characters);
  table.function("aten::ord(str string) -> int", code_of);
  table.function("aten::chr(int i) -> str", from_code);
  table.function("aten::add.str(str a, str b) -> str", concatenate);
  table.function("aten::join(str self, str[] values) -> str", join_strings);
  table.function("aten::eq.str(str a, str b) -> bool", compare<std::equal_to<>>);
  table.function("aten::ne.str(str a, str b) -> bool", compare<std::not_equal_to<>>);
  table.function("aten::lt.str(str a, str b) -> bool", compare<std::less<>>);
  table.function("aten::le.str(str a, str b) -> bool", compare<std::less_equal<>>);
  table.function("aten::gt.str(str a, str b) -> bool", compare<std::greater<>>);
  table.function("aten::ge.str(str a, str b) -> bool", compare<std::greater_equal<>>);
}

// The part of a string between the arguments `start` and `end`. An end of -1 takes in the last byte.
std::string_view window(Args args) {
  const std::string_view whole = args.string(0);
  const int64_t size = std::ssize(whole);
  const int64_t start = args.integer(2);
  const int64_t end = args.integer(3);
  const int64_t first = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  return whole.substr(first, std::clamp(end < 0 ? end + size + 1 : end, first, size) - first);
}

template <bool kLast, bool kRequired>
Value find(Args args) {
  const std::string_view part = window(args);
  const size_t found = kLast ? part.rfind(args.string(1)) : part.find(args.string(1));
  if (found != kNowhere) return part.data() + found - args.string(0).data();
  if (kRequired) fail("ValueError: substring not found");
  return -1;
}

Value count(Args args) {
  const std::string_view part = window(args);
  const std::string& wanted = args.string(1);
  const size_t step = std::max<size_t>(wanted.size(), 1);
  int64_t total = 0;
  for (size_t at = part.find(wanted); at != kNowhere; at = part.find(wanted, at + step)) ++total;
  return total;
}

// The pieces between at most `most` separators, or all of them if that is negative.
std::vector<std::string> cut(const std::string& whole, const std::string& separator, int64_t most) {
  if (separator.empty()) fail("ValueError: empty separator");
  std::vector<std::string> pieces;
  size_t start = 0;
  for (size_t at = whole.find(separator); at != kNowhere && std::ssize(pieces) != most;
       at = whole.find(separator, start)) {
    Budget::require_room(pieces.size() * sizeof(std::string));
    pieces.push_back(whole.substr(start, at - start));
    start = at + separator.size();
  }
  pieces.push_back(whole.substr(start));
  return pieces;
}

std::vector<std::string> cut_from_end(const std::string& whole, const std::string& separator, int64_t most) {
  auto pieces = cut({whole.rbegin(), whole.rend()}, {separator.rbegin(), separator.rend()}, most);
  for (std::string& piece : pieces) std::ranges::reverse(piece);
  std::ranges::reverse(pieces);
  return pieces;
}

Value as_list(const std::vector<std::string>& pieces) {
  return Value::list(Values(pieces.begin(), pieces.end()));
}

Value split(Args args) {
  const std::string& whole = args.string(0);
  if (args.has(1)) return as_list(cut(whole, args.string(1), args.integer(2)));
  Values words;
  for (size_t start = whole.find_first_not_of(kSpaces); start != kNowhere;) {
    const size_t end = whole.find_first_of(kSpaces, start);
    words.emplace_back(whole.substr(start, end - start));
    start = whole.find_first_not_of(kSpaces, end);
  }
  return Value::list(std::move(words));
}

Value split_lines(Args args) {
  const std::string& whole = args.string(0);
  Values lines;
  for (size_t start = 0; start < whole.size();) {
    const size_t end = std::min(whole.find_first_of("\n\r\v\f\x1c\x1d\x1e", start), whole.size());
    const size_t next = end + (whole.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    lines.emplace_back(whole.substr(start, (args.flag(1) ? next : end) - start));
    start = next;
  }
  return Value::list(std::move(lines));
}

template <bool kLast>
Value partition(Args args) {
  const auto pieces = (kLast ? cut_from_end : cut)(args.string(0), args.string(1), 1);
  if (pieces.size() == 2) return Value::tuple({pieces[0], args[1], pieces[1]});
  return kLast ? Value::tuple({"", "", args[0]}) : Value::tuple({args[0], "", ""});
}

Value replace(Args args) {
  const std::vector<std::string> pieces = cut(args.string(0), args.string(1), args.integer(3));
  string_room(std::ssize(pieces) - 1, args.string(2).size());
  return join(pieces, args.string(2), std::identity());
}

template <bool kLeft, bool kRight>
Value strip(Args args) {
  std::string result = args.string(0);
  if (kRight) result.erase(result.find_last_not_of(args.string(1)) + 1);
  if (kLeft) result.erase(0, result.find_first_not_of(args.string(1)));
  return result;
}

void declare_text_searches(Table& table) {
  const auto declare = [&](const char* name, const char* result, Function function) {
    table.function(text("aten::{}(str self, str substr, int start=0, int end=-1) -> {}", name, result),
                   function);
  };
  declare("find", "int", find<false, false>);
  declare("rfind", "int", find<true, false>);
  declare("index.str", "int", find<false, true>);
  declare("rindex", "int", find<true, true>);
  declare("count", "int", count);
  declare("startswith", "bool", [](Args args) -> Value { return window(args).starts_with(args.string(1)); });
  declare("endswith", "bool", [](Args args) -> Value { return window(args).ends_with(args.string(1)); });
  table.function("aten::split.str(str self, str? separator=None, int max=-1) -> str[]", split);
  table.function(R"(aten::rsplit(str self, str separator=" ", int max=-1) -> str[])", [](Args args) {
    return as_list(cut_from_end(args.string(0), args.string(1), args.integer(2)));
  });
  table.function("aten::splitlines(str self, bool keepends=False) -> str[]", split_lines);
  table.function("aten::partition(str self, str separator) -> (str, str, str)", partition<false>);
  table.function("aten::rpartition(str self, str separator) -> (str, str, str)", partition<true>);
  table.function("aten::replace(str self, str old, str new, int max=-1) -> str", replace);
  table.function(R"(aten::strip(str self, str chars=" \n\t\f\v") -> str)", strip<true, true>);
  table.function(R"(aten::lstrip(str self, str chars=" \n\t\f\v") -> str)", strip<true, false>);
  table.function(R"(aten::rstrip(str self, str chars=" \n\t\f\v") -> str)", strip<false, true>);
}

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return is_lower(c) || is_upper(c); }
bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }
bool is_space(char c) { return kSpaces.substr(0, 6).find(c) != kNowhere; }
bool is_printable(char c) { return c >= ' ' && c <= '~'; }

template <bool (*kTest)(char)>
Value consists_of(Args args) {
  return !args.string(0).empty() && std::ranges::all_of(args.string(0), kTest);
}

// Says whether the letter at a position should be a capital.
using Casing = bool (*)(const std::string&, size_t);
bool lower_case(const std::string& /*whole*/, size_t /*at*/) { return false; }
bool upper_case(const std::string& /*whole*/, size_t /*at*/) { return true; }
bool swapped_case(const std::string& whole, size_t at) { return is_lower(whole[at]); }
bool sentence_case(const std::string& /*whole*/, size_t at) { return at == 0; }
bool title_case(const std::string& whole, size_t at) { return at == 0 || !is_letter(whole[at - 1]); }

template <Casing kCasing>
Value recased(Args args) {
  std::string result = args.string(0);
  for (size_t at = 0; at < result.size(); ++at) {
    if (is_letter(result[at]) && is_upper(result[at]) != kCasing(result, at)) result[at] ^= 'a' ^ 'A';
  }
  return result;
}

template <Casing kCasing>
Value has_case(Args args) {
  return std::ranges::any_of(args.string(0), is_letter) && recased<kCasing>(args).string() == args.string(0);
}

void declare_characters(Table& table) {
  table.function("aten::lower(str self) -> str", recased<lower_case>);
  table.function("aten::upper(str self) -> str", recased<upper_case>);
  table.function("aten::swapcase(str self) -> str", recased<swapped_case>);
  table.function("aten::capitalize(str self) -> str", recased<sentence_case>);
  table.function("aten::title(str self) -> str", recased<title_case>);
  table.function("aten::islower(str self) -> bool", has_case<lower_case>);
  table.function("aten::isupper(str self) -> bool", has_case<upper_case>);
  table.function("aten::istitle(str self) -> bool", has_case<title_case>);
  table.function("aten::isalpha(str self) -> bool", consists_of<is_letter>);
  table.function("aten::isalnum(str self) -> bool", consists_of<is_alphanumeric>);
  table.function("aten::isspace(str self) -> bool", consists_of<is_space>);
  table.function("aten::isdigit(str self) -> bool", consists_of<is_digit>)
      .alias("aten::isdecimal")
      .alias("aten::isnumeric");
  table.function("aten::isprintable(str self) -> bool",
                 [](Args args) -> Value { return std::ranges::all_of(args.string(0), is_printable); });
}

}  // namespace

void declare_strings(Table& table) {
  declare_sequence(table);
  declare_text_searches(table);
  declare_characters(table);
}

}  // namespace rl::ops
