#include "export/safetensors.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <ostream>

#include "base/convert.h"
#include "base/error.h"
#include "frontend/archive/input.h"
#include "frontend/archive/quote.h"

namespace rl::exporting {
namespace {

using archive::quote;
using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadata = "__metadata__";
// The format's own limit.
constexpr uint64_t kLongestHeader = 100'000'000;

constexpr std::pair<DType, std::string_view> kNames[] = {
    {DType::Bool, "BOOL"},   {DType::UInt8, "U8"},    {DType::Int8, "I8"},       {DType::Int16, "I16"},
    {DType::Int32, "I32"},   {DType::Int64, "I64"},   {DType::Float16, "F16"},   {DType::BFloat16, "BF16"},
    {DType::Float32, "F32"}, {DType::Float64, "F64"}, {DType::Complex64, "C64"},
};

std::string_view name_of(DType dtype, const std::string& tensor) {
  for (const auto& [each, name] : kNames) {
    if (each == dtype) return name;
  }
  fail("safetensors cannot hold {}, which is {}", quote(tensor), dtype);
}

DType dtype_named(const std::string& name) {
  for (const auto& [dtype, each] : kNames) {
    if (each == name) return dtype;
  }
  fail("the dtype {} is not supported", quote(name));
}

int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * element_size(tensor.dtype()); }

std::string header_for(const NamedTensors& tensors, const Metadata& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadata] = metadata;
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadata || header.contains(name)) fail("safetensors cannot hold another {}", quote(name));
    Json& entry = header[name];
    entry["dtype"] = name_of(tensor.dtype(), name);
    entry["shape"] = std::vector(tensor.sizes().begin(), tensor.sizes().end());
    entry["data_offsets"] = {offset, offset + bytes_of(tensor)};
    offset += bytes_of(tensor);
  }
  try {
    return header.dump();
  } catch (const Json::exception&) {
    fail("safetensors cannot hold a name that is not UTF-8");
  }
}

void read_exactly(archive::Input& input, uint64_t offset, std::span<std::byte> into) {
  if (input.read(offset, into) != into.size()) fail("the file ends too soon");
}

// `unclaimed` keeps tensors that overlap from taking more memory than the file has bytes.
Tensor read_tensor(archive::Input& input, uint64_t start, const Json& entry, uint64_t& unclaimed) {
  const DType dtype = dtype_named(entry.at("dtype"));
  for (const char* key : {"shape", "data_offsets"}) {
    if (!entry.at(key).is_array() ||
        !std::all_of(entry[key].begin(), entry[key].end(), std::mem_fn(&Json::is_number_unsigned)))
      fail("the header is malformed: '{}' must list whole numbers", key);
  }
  const std::vector<int64_t> shape = entry["shape"];
  if (shape.size() > kMaxRank) fail("a tensor has {} dimensions", shape.size());
  const Sizes sizes(shape.begin(), shape.end());
  const uint64_t count = element_count(sizes);
  const uint64_t begin = entry.at("data_offsets").at(0);
  const uint64_t end = entry.at("data_offsets").at(1);
  if (begin > end || end > input.size() - start || end - begin > unclaimed) fail("the file ends too soon");
  const uint64_t bytes = end - begin;
  if (count > bytes || count * element_size(dtype) != bytes) {
    fail("a {} tensor of shape {} does not have {} bytes", dtype, sizes, bytes);
  }
  unclaimed -= bytes;
  Memory memory(bytes);
  const std::span<std::byte> contents(memory.data(), bytes);
  read_exactly(input, start + begin, contents);
  if (dtype == DType::Bool) {
    for (std::byte& flag : contents) flag = std::byte{flag != std::byte{0}};
  }
  return {Storage::weight(std::move(memory)), dtype, sizes, contiguous_strides(sizes)};
}

Safetensors read_all(archive::Input& input) {
  uint64_t length = 0;
  read_exactly(input, 0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > std::min(kLongestHeader, input.size() - sizeof length)) fail("this is not a safetensors file");
  std::string source(length, ' ');
  read_exactly(input, sizeof length, std::as_writable_bytes(std::span(source)));
  const Json header = Json::parse(source);
  const uint64_t start = sizeof length + length;
  uint64_t unclaimed = input.size() - start;
  Safetensors file;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == kMetadata) {
      file.metadata = entry.get<Metadata>();
    } else {
      file.tensors.emplace(name, read_tensor(input, start, entry, unclaimed));
    }
  }
  return file;
}

}  // namespace

void write_safetensors(std::ostream& out, const NamedTensors& tensors, const Metadata& metadata) {
  // The widest elements come first, so that all are aligned with no gaps.
  NamedTensors ordered = tensors;
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& entry) { return element_size(entry.second.dtype()); });
  std::string header = header_for(ordered, metadata);
  header.append(-header.size() % 8, ' ');
  const uint64_t length = header.size();
  out.write(reinterpret_cast<const char*>(&length), sizeof length) << header;
  for (const auto& [name, tensor] : ordered) {
    if (tensor.numel() == 0) continue;
    const Tensor dense = tensor.is_contiguous() ? tensor : converted(tensor, tensor.dtype());
    out.write(dense.data<char>(), bytes_of(dense));
  }
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  const std::u8string utf8 = path.u8string();
  const std::string name(utf8.begin(), utf8.end());
  try {
    archive::Input input(name);
    return read_all(input);
  } catch (const Json::exception& error) {
    fail("cannot read the weights in {}: the header is malformed: {}", name, error.what());
  } catch (const Error& error) {
    fail("cannot read the weights in {}: {}", name, error.what());
  }
}

}  // namespace rl::exporting
