// The layer graph as a file: JSON, with its weights beside it in safetensors. See docs/layer-graph.md.
#pragma once

#include "export/export.h"
#include "export/layer_graph.h"

namespace rl::layers {

inline constexpr std::string_view kJsonFormat = "relight-layer-graph";
inline constexpr int64_t kJsonVersion = 1;
// By ValueInfo::Role.
inline constexpr std::string_view kRoleNames[] = {"computed", "parameter", "buffer", "constant"};

void write_json(const exporting::Request& request, AtomicFiles& files, exporting::Report& report);

// Whether the first bytes of a file are those of a JSON object.
bool starts_like_json(std::span<const std::byte> bytes);
bool is_json_file(const std::filesystem::path& path);

struct SavedGraph {
  Graph graph;
  std::filesystem::path weights;
};

// The files are untrusted.
SavedGraph read_json(const std::filesystem::path& path);

}  // namespace rl::layers
