// The layer graph as a file: JSON, with its weights beside it in safetensors. See docs/layer-graph.md.
#pragma once

#include "export/export.h"
#include "export/layer_graph.h"
#include "export/safetensors.h"
#include "frontend/archive/archive.h"

namespace rl::layers {

inline constexpr std::string_view kJsonFormat = "relight-layer-graph";
inline constexpr int64_t kJsonVersion = 1;
// By ValueInfo::Role.
inline constexpr std::string_view kRoleNames[] = {"computed", "parameter", "buffer", "constant"};

// Whether a node of the file may have this operator. Most of Relight's own are private, and free to change.
bool is_in_json_format(const ops::Operator& op);
// The CRC-32 of the tensors' elements, in the order of their names.
std::string checksum_of(const std::map<std::string, Tensor>& tensors);

void write_json(const exporting::Request& request, AtomicFiles& files, exporting::Report& report);

// Whether the first bytes of a file are those of a JSON object.
bool starts_like_json(std::span<const std::byte> bytes);
bool is_json_file(const std::filesystem::path& path);

struct SavedGraph {
  archive::Archive model;
  std::filesystem::path weights;
};

// The files are untrusted.
SavedGraph read_json(const std::filesystem::path& path);
// Throws unless read_json() would take files with these contents.
void check_json(std::string_view document, const std::map<std::string, Tensor>& weights);

}  // namespace rl::layers
