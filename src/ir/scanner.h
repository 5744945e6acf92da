#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "ir/origin.h"

namespace rl::ir {

// Reads the tokens of the IR's text form. Each function first skips white space, line ends included.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  // Counts one level of a recursive descent while it lives.
  class Nesting {
   public:
    explicit Nesting(Scanner& scanner);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --scanner_.depth_; }

   private:
    Scanner& scanner_;
  };

  // Zero at the end.
  char peek();
  bool at_end();
  // A token that ends like a word must not be the start of a longer one.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  // As accept(), but stays on this line.
  bool accept_on_line(std::string_view token);
  bool at_line_end();

  // The longest run of such characters, which may be empty.
  std::string_view run(FunctionRef<bool(char)> belongs);
  // The word that comes next, which is left unread.
  std::string_view peek_word();
  // A word or a quoted string.
  std::string name();
  std::string string();
  uint64_t natural();
  // Reads items separated by commas, up to and including `close`.
  void list(std::string_view close, FunctionRef<void()> read_item);

  SourceRange here();
  [[noreturn]] void refuse(std::string cause);

 private:
  void skip(std::string_view spaces);
  char escaped_character();

  std::shared_ptr<const Source> source_;
  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace rl::ir
