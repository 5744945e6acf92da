// Keeps the last section of docs/operators.md equal to the operator table.
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>

#include "ops/table.h"

namespace {

constexpr std::string_view kHeading = "## Supported operators\n";
constexpr size_t kLineWidth = 110;

// One paragraph for each initial, so that a new operator changes few lines.
std::string paragraphs(std::vector<std::string_view> names) {
  const auto initial = [](std::string_view name) { return std::tolower(name.front()); };
  std::ranges::stable_sort(names, {}, initial);
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string item = rl::text("`{}`", names[i]);
    if (i == 0 || (names.size() > 100 && initial(names[i]) != initial(names[i - 1]))) {
      text += "\n\n";
    } else {
      text += text.size() - text.rfind('\n') + item.size() > kLineWidth ? '\n' : ' ';
    }
    text += item;
  }
  return text;
}

std::string listing() {
  std::map<std::string_view, std::vector<std::string_view>> packages;
  for (const rl::Symbol kind : rl::ops::table().kinds())
    packages[kind.str().substr(0, kind.str().find("::"))].push_back(kind.unqualified());
  packages.erase("relight");
  std::string text(kHeading);
  for (const auto& [package, names] : packages) text += rl::text("\n### {}{}\n", package, paragraphs(names));
  return text;
}

int complain(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view action = argc == 3 ? argv[1] : "";
  if (action != "check" && action != "write") return complain("usage: list_operators check|write PAGE");
  std::ostringstream contents;
  contents << std::ifstream(argv[2]).rdbuf();
  const std::string page = contents.str();
  const size_t start = page.find(kHeading);
  if (start == std::string::npos) return complain(rl::text("{} lacks the heading {}", argv[2], kHeading));
  const std::string current = page.substr(0, start) + listing();
  if (page == current) return 0;
  if (action == "check")
    return complain(rl::text("{} is out of date: run `ninja -C build operator_list`", argv[2]));
  return std::ofstream(argv[2]) << current << std::flush ? 0 : complain(rl::text("cannot write {}", argv[2]));
}
