#include "frontend/pt2/origins.h"

#include <algorithm>
#include <charconv>

namespace rl::pt2 {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kFile = "File \"";

std::string_view metadata(const Json& node, const std::string& key) {
  const Json* entry = find(node.at("metadata"), key);
  return entry ? std::string_view(string_of(*entry)) : std::string_view();
}

// Each entry is like: File "model.py", line 12, in forward\n    return self.fc(x)
std::vector<std::string_view> trace_entries(std::string_view trace) {
  std::vector<std::string_view> entries;
  for (size_t begin = trace.find(kFile); begin != npos;) {
    const size_t end = trace.find(kFile, trace.find('\n', begin));
    const std::string_view entry = trace.substr(begin, end - begin);
    // Control flow is traced through code that PyTorch generates.
    if (!entry.substr(kFile.size()).starts_with("<eval_with_key>")) entries.push_back(entry);
    begin = end;
  }
  return entries;
}

// The entry that calls each `forward` after the first.
std::vector<std::string_view> call_sites(const std::vector<std::string_view>& entries) {
  std::vector<std::string_view> sites;
  for (size_t i = 1; i < entries.size(); ++i) {
    if (entries[i].substr(0, entries[i].find('\n')).ends_with(", in forward"))
      sites.push_back(entries[i - 1]);
  }
  return sites;
}

}  // namespace

std::vector<ModuleCall> module_stack(const Json& node) {
  // "key,path,qualified class" for each call, joined by semicolons.
  const std::string_view stack = metadata(node, "nn_module_stack");
  std::vector<ModuleCall> calls;
  for (size_t begin = 0; begin < stack.size() && calls.size() < kMaxDepth;) {
    const size_t end = std::min(stack.find(';', begin), stack.size());
    const std::string_view call = stack.substr(begin, end - begin);
    const size_t first = call.find(',');
    const size_t last = call.rfind(',');
    begin = end + 1;
    // Export puts this in where it recorded no stack.
    if (first == last || call.starts_with("_empty_nn_module_stack")) continue;
    calls.push_back({stack.substr(0, end), call.substr(first + 1, last - first - 1),
                     call.substr(call.find_last_of(".,") + 1)});
  }
  return calls;
}

Origins::Origins(std::string class_name)
    : root_(std::make_shared<const ir::Frame>(
          ir::Frame{.class_name = std::move(class_name), .method = "forward"})) {}

ir::Origin Origins::of(const Json& node, const ir::Origin& outer) {
  std::vector<ModuleCall> calls = module_stack(node);
  const std::vector<std::string_view> entries = trace_entries(metadata(node, "stack_trace"));
  ir::Origin origin{calls.empty() ? outer.frame : root_,
                    entries.empty() ? outer.range : range_of(entries.back())};
  std::erase_if(calls, [](const ModuleCall& call) { return call.path.empty(); });
  const std::vector<std::string_view> sites = call_sites(entries);
  for (size_t i = 0; i < calls.size(); ++i) {
    std::shared_ptr<const ir::Frame>& frame = frames_[calls[i].stack];
    if (!frame) {
      frame = std::make_shared<const ir::Frame>(
          ir::Frame{.caller = origin.frame,
                    .call_site = sites.size() == calls.size() ? range_of(sites[i]) : ir::SourceRange(),
                    .path = std::string(calls[i].path),
                    .class_name = std::string(calls[i].class_name),
                    .method = "forward"});
    }
    origin.frame = frame;
  }
  return origin;
}

ir::SourceRange Origins::range_of(std::string_view trace_entry) {
  constexpr std::string_view kLine = "\", line ";
  ir::SourceRange& range = ranges_[trace_entry];
  const size_t name_end = trace_entry.find(kLine, kFile.size());
  if (range.source || name_end == npos) return range;
  ir::Source source{.name = std::string(trace_entry.substr(kFile.size(), name_end - kFile.size()))};
  const std::string_view rest = trace_entry.substr(name_end + kLine.size());
  std::from_chars(rest.data(), rest.data() + rest.size(), source.first_line);
  const size_t code = rest.find_first_not_of(" \n", rest.find('\n'));
  if (code != npos) source.text = rest.substr(code, rest.find('\n', code) - code);
  range.end = static_cast<uint32_t>(source.text.size());
  range.source = std::make_shared<const ir::Source>(std::move(source));
  return range;
}

}  // namespace rl::pt2
