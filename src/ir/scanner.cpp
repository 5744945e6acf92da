#include "ir/scanner.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "ir/text_syntax.h"

namespace rl::ir {
namespace {

constexpr int kMaxDepth = 1000;
constexpr std::string_view kSpacesOnLine = " \t\r";
constexpr std::string_view kSpaces = " \t\r\n";

}  // namespace

Scanner::Scanner(std::string_view text)
    : source_(std::make_shared<const Source>(Source{"<ir>", std::string(text)})), rest_(source_->text) {}

Scanner::Nesting::Nesting(Scanner& scanner) : scanner_(scanner) {
  if (scanner.depth_ == kMaxDepth) scanner.refuse(text("the text nests more than {} deep", kMaxDepth));
  ++scanner.depth_;
}

void Scanner::skip(std::string_view spaces) {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(spaces), rest_.size()));
}

bool Scanner::at_end() {
  skip(kSpaces);
  return rest_.empty();
}

char Scanner::peek() { return at_end() ? '\0' : rest_[0]; }

bool Scanner::at_line_end() {
  skip(kSpacesOnLine);
  return rest_.empty() || rest_[0] == '\n';
}

bool Scanner::accept(std::string_view token) {
  const std::string_view before = rest_;
  skip(kSpaces);
  if (accept_on_line(token)) return true;
  rest_ = before;
  return false;
}

bool Scanner::accept_on_line(std::string_view token) {
  skip(kSpacesOnLine);
  if (!rest_.starts_with(token)) return false;
  const std::string_view after = rest_.substr(token.size());
  if (is_word_character(token.back()) && !after.empty() && is_word_character(after[0])) return false;
  rest_ = after;
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) refuse(text("expected '{}'", token));
}

std::string_view Scanner::run(FunctionRef<bool(char)> belongs) {
  skip(kSpaces);
  size_t length = 0;
  while (length < rest_.size() && belongs(rest_[length])) ++length;
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return taken;
}

std::string_view Scanner::peek_word() {
  skip(kSpaces);
  return {rest_.begin(), std::ranges::find_if_not(rest_, is_word_character)};
}

std::string Scanner::name() {
  if (peek() == '"') return string();
  const std::string_view word = peek_word();
  if (word.empty()) refuse("expected a name");
  rest_.remove_prefix(word.size());
  return std::string(word);
}

std::string Scanner::string() {
  expect("\"");
  std::string contents;
  while (!rest_.empty() && rest_[0] != '\n') {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    if (c == '"') return contents;
    contents += c == '\\' ? escaped_character() : c;
  }
  refuse("a string has no closing quote");
}

char Scanner::escaped_character() {
  uint8_t byte = 0;
  if (rest_.size() >= 3 && rest_[0] == 'x' &&
      std::from_chars(rest_.data() + 1, rest_.data() + 3, byte, 16).ptr == rest_.data() + 3) {
    rest_.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const size_t escape = rest_.empty() ? std::string_view::npos : kEscapeLetters.find(rest_[0]);
  if (escape == std::string_view::npos) refuse("a string has an unknown escape");
  rest_.remove_prefix(1);
  return kEscaped[escape];
}

uint64_t Scanner::natural() {
  skip(kSpaces);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
  if (error != std::errc()) refuse("expected a whole number");
  rest_.remove_prefix(end - rest_.data());
  return number;
}

void Scanner::list(std::string_view close, FunctionRef<void()> read_item) {
  while (!accept(close)) {
    read_item();
    if (!accept(",")) return expect(close);
  }
}

SourceRange Scanner::here() {
  skip(kSpaces);
  const auto offset = static_cast<uint32_t>(source_->text.size() - rest_.size());
  return {source_, offset, offset};
}

void Scanner::refuse(std::string cause) {
  Error error(std::move(cause));
  error.locate("", Origin{nullptr, here()}.place());
  throw error;
}

}  // namespace rl::ir
