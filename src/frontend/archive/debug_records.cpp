// A .debug_pkl is a tuple of (offset, (source, begin, end), ...) sorted by the offset in the archive's
// code, where a source is (text, file name, first line). In the newer layout it comes third in
// ("FORMAT_WITH_STRING_TABLE", strings, records), and a text is a list of numbers of strings to join.
#include "frontend/archive/debug_records.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/budget.h"
#include "base/error.h"
#include "base/limits.h"
#include "frontend/archive/pickle.h"
#include "frontend/archive/quote.h"
#include "ir/author.h"

namespace rl::archive {
namespace {

constexpr uint64_t kMostAuthoredText = uint64_t{1} << 28;
constexpr int64_t kLastLine = int64_t{1} << 31;

// One line of the Python stack that tracing records in place of source: "model.py(12): forward".
struct StackLine {
  std::string_view file;
  int64_t line = 0;
  std::string_view function;

  static std::optional<StackLine> parse(std::string_view line) {
    const size_t close = line.rfind("): ");
    const size_t open = line.rfind('(', close);
    if (close == std::string_view::npos || open == std::string_view::npos) return std::nullopt;
    StackLine parsed{line.substr(0, open), 0, line.substr(close + 3)};
    const auto [end, error] = std::from_chars(&line[open + 1], &line[close], parsed.line);
    if (error != std::errc() || end != &line[close] || parsed.line > kLastLine) return std::nullopt;
    return parsed;
  }

  bool is_under(std::string_view folder) const {
    std::string path(file);
    std::ranges::replace(path, '\\', '/');
    return path.find(folder) != std::string::npos;
  }
};

// The innermost line of the model's own code: a line inside PyTorch says no more than the scope does.
std::optional<StackLine> telling_line(std::string_view stack) {
  std::optional<StackLine> innermost;
  while (!stack.empty()) {
    const std::string_view first = stack.substr(0, stack.find('\n'));
    stack.remove_prefix(std::min(first.size() + 1, stack.size()));
    const std::optional<StackLine> line = StackLine::parse(first);
    if (!line || (innermost && line->is_under("/torch/jit/"))) break;
    if (!ir::is_pytorch_file(line->file)) return line;
    if (!innermost) innermost = line;
  }
  return innermost;
}

// The one global in a debug file tags a list of ints.
class IntLists : public PickleContext {
  Value global(std::string_view module, std::string_view name) override {
    return module == "torch.jit._pickle" && name == "build_intlist" ? Value()
                                                                    : PickleContext::global(module, name);
  }
  Value reduce(const Value&, const Value& arguments) override {
    return tuple_items(arguments, 1, "a list")[0];
  }
};

class DebugRecords {
 public:
  explicit DebugRecords(PackedEntry packed) : packed_(std::move(packed)) {}

  ir::SourceRange authored_at(uint32_t offset) {
    const std::lock_guard lock(mutex_);
    const Budget::Respite respite;
    try {
      if (packed_) decode(*std::exchange(packed_, std::nullopt));
      const auto after = std::ranges::upper_bound(records_, int64_t{offset}, {}, &Record::offset);
      return after == records_.begin() ? ir::SourceRange() : range_of(std::prev(after)->range);
    } catch (const std::exception&) {
      return {};  // the caller is often reporting an error of its own
    }
  }

 private:
  struct Record {
    int64_t offset;
    Value range;
  };
  struct Authored {
    std::shared_ptr<const ir::Source> source;
    bool is_stack = false;
  };

  void decode(const PackedEntry& packed) {
    IntLists globals;
    Value all = unpickle(packed.unpack(), globals);
    if (!all.items().empty() && all.items()[0].is_string()) {
      const Values parts = tuple_items(all, 3, "a debug file");
      strings_ = parts[1].items();
      all = parts[2];
    }
    for (const Value& record : all.items()) {
      const Values& parts = tuple_items(record, 2, "a debug record");
      records_.push_back({parts[0].to_int(), parts[1]});
    }
    std::ranges::stable_sort(records_, {}, &Record::offset);
  }

  ir::SourceRange range_of(const Value& range) {
    const Values& parts = tuple_items(range, 3, "a source range");
    Authored& authored = sources_[parts[0].identity()];
    if (!authored.source) authored = read_authored(parts[0], parts[1].to_int() == 0);
    const int64_t length = std::ssize(authored.source->text);
    if (length == 0) return {};
    if (authored.is_stack) return {authored.source, 0, static_cast<uint32_t>(length)};
    const int64_t begin = std::clamp<int64_t>(parts[1].to_int(), 0, length);
    const int64_t end = std::clamp<int64_t>(parts[2].to_int(), begin, length);
    return {authored.source, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
  }

  Authored read_authored(const Value& description, bool may_be_stack) {
    const Values& parts = tuple_items(description, 3, "a source");
    auto source = std::make_shared<ir::Source>();
    for (const Value& piece : parts[0].is_sequence() ? parts[0].items() : Values{parts[0]}) {
      source->text += take_string(piece);
    }
    if (const std::optional<StackLine> line = may_be_stack ? telling_line(source->text) : std::nullopt) {
      *source = {.name = std::string(line->file),
                 .text = text("traced in {}", line->function),
                 .first_line = line->line,
                 .is_traced = true};
      return {source, true};
    }
    if (!parts[1].is_none()) source->name = take_string(parts[1]);
    if (source->name.empty()) source->name = "<string>";
    source->first_line = std::clamp<int64_t>(parts[2].to_int(), 1, kLastLine);
    return {source, false};
  }

  const std::string& take_string(const Value& piece) {
    const std::string& string = (piece.is_int() ? strings_.at(piece.to_int()) : piece).string();
    text_taken_ += string.size();
    if (text_taken_ > kMostAuthoredText) fail("a debug file's sources are too long");
    return string;
  }

  std::mutex mutex_;
  std::optional<PackedEntry> packed_;
  std::vector<Record> records_;
  Values strings_;
  std::unordered_map<const void*, Authored> sources_;
  uint64_t text_taken_ = 0;
};

}  // namespace

std::shared_ptr<const ir::Source> read_source(Zip& zip, const std::string& name,
                                              const std::string& debug_name) {
  const PackedEntry code = zip.read_packed(name);
  if (code.entry.size > limits::kCodeBytes) {
    fail("the code file {} has {} bytes; the limit is {}", quote(name), code.entry.size, limits::kCodeBytes);
  }
  auto source = std::make_shared<ir::Source>(ir::Source{name, code.unpack()});
  if (std::cmp_greater(std::ranges::count(source->text, '\n'), limits::kCodeTokens))
    fail("the code file {} has more than {} lines", quote(name), limits::kCodeTokens);
  if (zip.contains(debug_name)) {
    source->authored_at = [records = std::make_shared<DebugRecords>(zip.read_packed(debug_name))](
                              uint32_t offset) { return records->authored_at(offset); };
  }
  return source;
}

}  // namespace rl::archive
