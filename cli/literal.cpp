#include "literal.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>

namespace relight::cli {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

template <class Number>
std::optional<Number> parse_number(std::string_view word) {
  Number number = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number);
  if (stop == end && error == std::errc::result_out_of_range) {
    throw SyntaxError(fmt::format("the number {} is out of range", word));
  }
  return stop == end && error == std::errc() ? std::optional(number) : std::nullopt;
}

class Parser {
 public:
  Parser(std::string_view text, const WordReader& read_word) : text_(text), read_word_(read_word) {}

  Value whole() {
    Value result = value(0);
    skip_spaces();
    if (at_ != text_.size()) expected("the end");
    return result;
  }

 private:
  Value value(int depth) {
    constexpr int kMaxDepth = 50;
    if (depth > kMaxDepth) throw SyntaxError(fmt::format("brackets nest more than {} deep", kMaxDepth));
    if (take('[')) return Value::list(items(']', depth));
    if (take('(')) return Value::tuple(items(')', depth));
    if (take('{')) return dict(depth);
    if (take('"')) return json_string();
    if (take('\'')) return plain_string();
    return parse_word(word(), read_word_);
  }

  std::vector<Value> items(char close, int depth) {
    std::vector<Value> values;
    while (!take(close)) {
      values.push_back(value(depth + 1));
      end_item(close);
    }
    return values;
  }

  Value dict(int depth) {
    std::vector<Value::Entry> entries;
    while (!take('}')) {
      Value key = value(depth + 1);
      if (!take(':')) expected("':'");
      entries.emplace_back(std::move(key), value(depth + 1));
      end_item('}');
    }
    return Value::dict(entries);
  }

  void end_item(char close) {
    if (!take(',') && !text_.substr(at_).starts_with(close)) expected(fmt::format("',' or '{}'", close));
  }

  std::string json_string() {
    const size_t start = at_ - 1;
    while (at_ < text_.size() && text_[at_] != '"') at_ += text_[at_] == '\\' ? 2 : 1;
    const auto string = nlohmann::json::parse(text_.substr(start, ++at_ - start), nullptr, false);
    if (string.is_string()) return string.get<std::string>();
    at_ = start;
    expected("a whole JSON string");
  }

  std::string plain_string() {
    const size_t end = text_.find('\'', at_);
    if (end == std::string_view::npos) expected("a closing quote");
    const size_t start = std::exchange(at_, end + 1);
    return std::string(text_.substr(start, end - start));
  }

  // A word may have a shape in brackets and then a range, as f32[2,3]:0..1 has.
  std::string_view word() {
    const size_t start = at_;
    skip_until(",:[](){} \t\r\n");
    if (text_.substr(at_).starts_with('[')) {
      skip_until("]");
      if (!take(']')) expected("']'");
      skip_until(",])} \t\r\n");
    }
    if (at_ == start) expected("a value");
    return text_.substr(start, at_ - start);
  }

  void skip_until(std::string_view stops) { at_ = std::min(text_.find_first_of(stops, at_), text_.size()); }
  void skip_spaces() { at_ = std::min(text_.find_first_not_of(kSpaces, at_), text_.size()); }

  bool take(char wanted) {
    skip_spaces();
    const bool found = text_.substr(at_).starts_with(wanted);
    at_ += found ? 1 : 0;
    return found;
  }

  [[noreturn]] void expected(std::string_view what) const {
    throw SyntaxError(fmt::format("expected {} at character {}", what, at_ + 1));
  }

  std::string_view text_;
  const WordReader& read_word_;
  size_t at_ = 0;
};

}  // namespace

std::optional<int64_t> parse_int(std::string_view word) { return parse_number<int64_t>(word); }
std::optional<double> parse_float(std::string_view word) { return parse_number<double>(word); }

Value parse_word(std::string_view word, const WordReader& read_word) {
  if (word == "None" || word == "null") return {};
  if (word == "True" || word == "true") return true;
  if (word == "False" || word == "false") return false;
  if (const auto number = parse_int(word)) return *number;
  if (const auto number = parse_float(word)) return *number;
  return read_word(word);
}

Value parse_literal(std::string_view text, const WordReader& read_word) {
  return Parser(text, read_word).whole();
}

}  // namespace relight::cli
