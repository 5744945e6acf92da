#include "frontend/script/lexer.h"

#include <algorithm>

#include "base/budget.h"
#include "base/error.h"
#include "base/limits.h"

namespace rl::script {
namespace {

// With its part of the syntax tree.
constexpr size_t kBytesPerToken = 128;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_quote(char c) { return c == '"' || c == '\''; }
bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\f'; }
bool is_name_part(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' ||
         static_cast<unsigned char>(c) > 127;
}

bool is_string_prefix(std::string_view name) {
  return name.size() <= 2 && name.find_first_not_of("rRfFuU") == std::string_view::npos;
}

class Lexer {
 public:
  Lexer(std::string_view text, Span span, Bodies bodies, Span& position)
      : text_(text.substr(0, span.end)), at_(span.begin), bodies_(bodies), position_(position) {
    if (text_.substr(at_).starts_with("\xEF\xBB\xBF")) at_ += 3;
  }

  Tokens run() {
    while (start_line()) read_line();
    for (; indents_.size() > 1; indents_.pop_back()) add(Token::Kind::Dedent, at_);
    add(Token::Kind::End, at_);
    return std::move(result_);
  }

 private:
  bool done() const { return at_ >= text_.size(); }
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  void add(Token::Kind kind, uint32_t begin) {
    const size_t count = result_.tokens.size();
    if (count == limits::kCodeTokens) fail("this code has more than {} tokens", limits::kCodeTokens);
    Budget::require_room(count * kBytesPerToken);
    result_.tokens.push_back({kind, {begin, at_}, text_.substr(begin, at_ - begin)});
  }
  void skip_to_line_end() { at_ = static_cast<uint32_t>(std::min(text_.find('\n', at_), text_.size())); }

  size_t read_indentation() {
    size_t width = 0;
    for (; is_blank(peek()); ++at_) width = peek() == '\t' ? (width / 8 + 1) * 8 : width + 1;
    return width;
  }

  void read_comment() {
    ++at_;
    read_indentation();
    const uint32_t begin = at_;
    skip_to_line_end();
    const std::string_view comment = text_.substr(begin, at_ - begin);
    if (comment.starts_with("type:") && !comment.starts_with("type: ignore")) {
      result_.type_comments.push_back({begin + 5, at_});
    }
  }

  // Moves to the first token of the next line that has one.
  bool start_line() {
    for (; !done(); ++at_) {
      const size_t width = read_indentation();
      if (peek() == '#') read_comment();
      if (done()) break;
      if (peek() == '\n') continue;
      indent_to(width);
      return true;
    }
    return false;
  }

  void indent_to(size_t width) {
    position_ = {at_, at_};
    if (indents_.empty() || width > indents_.back()) {
      if (!indents_.empty()) add(Token::Kind::Indent, at_);
      indents_.push_back(width);
    }
    for (; indents_.size() > 1 && width < indents_.back(); indents_.pop_back()) add(Token::Kind::Dedent, at_);
    if (width != indents_.back()) fail("this line's indentation matches no enclosing block");
  }

  void read_line() {
    const size_t first = result_.tokens.size();
    while (!done() && (peek() != '\n' || !brackets_.empty())) read_token();
    if (!brackets_.empty()) {
      position_ = {brackets_.back(), brackets_.back() + 1};
      fail("'{}' is never closed", text_[brackets_.back()]);
    }
    add(Token::Kind::Newline, at_);
    if (!done()) ++at_;
    if (bodies_ == Bodies::Skip && is_function_header(first)) skip_body();
  }

  bool is_function_header(size_t first) const {
    const std::vector<Token>& tokens = result_.tokens;
    return tokens[first].text == "def" && tokens[first + 1].kind == Token::Kind::Name &&
           tokens[tokens.size() - 2].text == ":";
  }

  void skip_body() {
    const uint32_t begin = at_;
    while (!done()) {
      const uint32_t line = at_;
      if (read_indentation() <= indents_.back() && peek() != '\n' && peek() != '#') {
        at_ = line;
        break;
      }
      skip_to_line_end();
      if (!done()) ++at_;
    }
    add(Token::Kind::Body, begin);
  }

  void read_token() {
    const char c = peek();
    position_ = {at_, at_ + 1};
    if (is_blank(c) || c == '\n') {
      ++at_;
    } else if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
      read_number();
    } else if (is_name_part(c)) {
      read_name();
    } else if (is_quote(c)) {
      read_string(at_);
    } else if (c == '#') {
      read_comment();
    } else if (c == '\\' && (peek(1) == '\n' || (peek(1) == '\r' && peek(2) == '\n'))) {
      skip_to_line_end();
      ++at_;
    } else {
      read_punctuation();
    }
  }

  void read_name() {
    const uint32_t begin = at_;
    while (is_name_part(peek())) ++at_;
    if (is_quote(peek()) && is_string_prefix(text_.substr(begin, at_ - begin))) return read_string(begin);
    add(Token::Kind::Name, begin);
  }

  void read_number() {
    const uint32_t begin = at_;
    const bool hexadecimal = peek(1) == 'x' || peek(1) == 'X';
    while (is_name_part(peek()) || peek() == '.') {
      const bool exponent = !hexadecimal && (peek() == 'e' || peek() == 'E');
      at_ += exponent && (peek(1) == '-' || peek(1) == '+') ? 2 : 1;
    }
    add(Token::Kind::Number, begin);
  }

  void read_string(uint32_t begin) {
    const std::string_view quotes = text_.substr(at_, peek(1) == peek() && peek(2) == peek() ? 3 : 1);
    at_ += quotes.size();
    while (done() || !text_.substr(at_).starts_with(quotes)) {
      if (done() || (peek() == '\n' && quotes.size() == 1)) fail("this string is never closed");
      if (peek() == '\\') at_ += peek(1) == '\r' && peek(2) == '\n' ? 2 : 1;
      ++at_;
    }
    at_ += quotes.size();
    add(Token::Kind::String, begin);
  }

  size_t punctuation_length() const {
    const char c = peek();
    switch (c) {
      case '(':
      case ')':
      case '[':
      case ']':
      case '{':
      case '}':
      case ',':
      case ':':
      case ';':
      case '~': return 1;
      case '.': return peek(1) == '.' && peek(2) == '.' ? 3 : 1;
      case '-': return peek(1) == '>' || peek(1) == '=' ? 2 : 1;
      case '*':
      case '/':
      case '<':
      case '>':
        if (peek(1) == c) return peek(2) == '=' ? 3 : 2;
        [[fallthrough]];
      case '+':
      case '%':
      case '@':
      case '&':
      case '|':
      case '^':
      case '!':
      case '=': return peek(1) == '=' ? 2 : 1;
      default:
        if (c < ' ') fail("unexpected control character {}", static_cast<int>(c));
        fail("unexpected character '{}'", c);
    }
  }

  void read_punctuation() {
    const uint32_t begin = at_;
    const char c = peek();
    if (c == '(' || c == '[' || c == '{') brackets_.push_back(at_);
    if ((c == ')' || c == ']' || c == '}') && !brackets_.empty()) brackets_.pop_back();
    at_ += punctuation_length();
    add(Token::Kind::Punctuation, begin);
  }

  std::string_view text_;
  uint32_t at_;
  Bodies bodies_;
  Span& position_;
  std::vector<size_t> indents_;
  std::vector<uint32_t> brackets_;  // where each open one is
  Tokens result_;
};

}  // namespace

Tokens tokenize(std::string_view text, Span span, Bodies bodies, Span& position) {
  return Lexer(text, span, bodies, position).run();
}

}  // namespace rl::script
