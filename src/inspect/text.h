// Figures and tables for people. Names from a model go through rl::escape (base/escape.h).
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rl::inspect {

// "512 B", "97.8 MiB"
std::string human_bytes(double bytes);
// "640", "25.6 M", "8.18 G"
std::string human_count(double count);
// "850 ns", "12.3 us", "4.56 ms", "1.20 s"
std::string human_seconds(double seconds);
// "25,557,032"
std::string with_commas(int64_t count);
// "1 module", "2 modules"
std::string counted(size_t count, std::string_view noun);
// How a module's path is shown: the root's, which is empty, as "(top)".
std::string shown_path(std::string_view path);

// Columns as wide as their contents, two spaces apart. It escapes every cell.
class Table {
 public:
  enum class Align : uint8_t { Left, Right };
  struct Column {
    std::string heading;
    Align align = Align::Left;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  // One cell for each column.
  void add(std::vector<std::string> cells);
  // Each line starts with `indent` and ends with a line feed. There is no line of headings if all are empty.
  std::string render(std::string_view indent = "") const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace rl::inspect
