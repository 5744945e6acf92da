#include "frontend/archive/tensors.h"

#include <algorithm>
#include <bit>

#include "base/convert.h"
#include "base/dict.h"
#include "base/error.h"
#include "frontend/archive/pickle.h"
#include "frontend/archive/quote.h"
#include "ir/opaque.h"
#include "ir/quantized.h"
#include "ops/gradient_mark.h"

namespace rl::archive {
namespace {

struct StorageRecord : Capsule {
  std::string describe() const override { return "storage"; }

  Ref<Storage> storage;
  DType dtype = DType::UInt8;
  bool quantized = false;
  std::string unreadable;  // the variety of tensor, if operators cannot read it
};

void set_element_type(StorageRecord& record, const std::string& name) {
  constexpr std::pair<std::string_view, DType> kQuantized[] = {
      {"QInt8", DType::Int8}, {"QUInt8", DType::UInt8}, {"QInt32", DType::Int32}};
  for (const DType dtype : kAllDTypes) {
    if (legacy_name(dtype) != name) continue;
    record.dtype = dtype;
    return;
  }
  for (const auto& [quantized_name, dtype] : kQuantized) {
    if (quantized_name != name) continue;
    record.dtype = dtype;
    record.quantized = true;
    return;
  }
  record.unreadable = quote(name);
}

bool lacks_elements(const Tensor& tensor) { return !tensor.storage().buffer(); }

// The width of an element, or of each half of a complex one.
size_t scalar_size(DType dtype) { return element_size(dtype) / (is_complex(dtype) ? 2 : 1); }

void normalise(const Memory& memory, DType dtype, bool swap_bytes) {
  std::byte* const bytes = memory.data();
  if (dtype == DType::Bool) {
    for (size_t i = 0; i < memory.size(); ++i) bytes[i] = std::byte{bytes[i] != std::byte{0}};
  }
  const size_t width = scalar_size(dtype);
  if (!swap_bytes || width == 1) return;
  for (size_t i = 0; i + width <= memory.size(); i += width) std::reverse(bytes + i, bytes + i + width);
}

std::endian read_byte_order(Zip& zip) {
  const std::string order = zip.contains("byteorder") ? zip.read_text("byteorder") : "little";
  if (order != "little" && order != "big") {
    fail("the file is damaged: its byte order is {}, not 'little' or 'big'", quote(order));
  }
  return order == "big" ? std::endian::big : std::endian::little;
}

Sizes sizes_from(const Value& tuple) {
  Sizes sizes;
  for (const Value& item : tuple_items(tuple, 0, "a tensor's shape")) sizes.push_back(item.to_int());
  return sizes;
}

const StorageRecord& record_in(const Values& arguments) {
  const auto* record = arguments[0].capsule<StorageRecord>();
  if (!record) fail("malformed pickle: a tensor has a {} in place of its storage", arguments[0].kind());
  return *record;
}

Tensor view_of(const StorageRecord& record, const Values& arguments) {
  return {record.storage, record.dtype, sizes_from(arguments[2]), sizes_from(arguments[3]),
          arguments[1].to_int()};
}

Value opaque(std::string variety, const Values& parts) {
  return Value(Ref<Capsule>(make_ref<ir::OpaqueTensor>(std::move(variety), parts)));
}

// PyTorch conjugates and negates lazily, and saves the flags beside the unchanged bytes.
Tensor with_flags_applied(const Tensor& tensor, const Dict& flags) {
  const auto is_set = [&](const char* name) { return flags.find(name) && flags.find(name)->to_bool(); };
  const bool negate = is_set("neg");
  const bool negate_imaginary = is_complex(tensor.dtype()) && is_set("conj") != negate;
  if ((!negate && !negate_imaginary) || lacks_elements(tensor)) return tensor;
  if (is_integral(tensor.dtype())) fail("a lazily negated {} tensor is not supported", tensor.dtype());

  const size_t width = scalar_size(tensor.dtype());
  const size_t sign_byte = std::endian::native == std::endian::little ? width - 1 : 0;
  const Tensor whole(Ref(&tensor.storage()), tensor.dtype(),
                     {static_cast<int64_t>(tensor.storage().size()) / element_size(tensor.dtype())}, {1});
  const Tensor copy = converted(whole, tensor.dtype());
  std::byte* const bytes = copy.mutable_data();
  for (size_t i = 0; i < copy.storage().size() / width; ++i) {
    const bool imaginary = is_complex(tensor.dtype()) && i % 2 == 1;
    if (imaginary ? negate_imaginary : negate) bytes[i * width + sign_byte] ^= std::byte{0x80};
  }
  copy.storage().mark_as_weight();
  return tensor.with_storage(Ref(&copy.storage()));
}

// For a tensor that is about to be written out: zero strides let a few bytes stand for any size.
void require_stored(const Tensor& tensor) {
  constexpr int64_t kHarmless = int64_t{1} << 20;
  if (tensor.numel() > std::max(kHarmless, static_cast<int64_t>(tensor.storage().size()))) {
    fail("a quantized tensor of shape {} has only {} bytes in the file", tensor.sizes(),
         tensor.storage().size());
  }
}

// A float32 weight with these sizes, which has as many elements as `tensor`.
Tensor float_weight(const Tensor& tensor, const Sizes& sizes) {
  require_stored(tensor);
  const Tensor copy = converted(tensor, DType::Float32);
  copy.storage().mark_as_weight();
  return copy.view(sizes, contiguous_strides(sizes), 0);
}

Value quantized_outline(const Tensor& integers) {
  return ir::to_value({.levels = integers, .scale = 1.0, .zero_point = 0, .dtype = ir::kQInt8});
}

// The zero points apply in turn, each to a run of elements.
Value quantized(const Tensor& integers, std::span<const float> zero_points, int64_t run,
                ir::Quantized parts) {
  if (integers.dtype() != DType::Int8 && integers.dtype() != DType::UInt8)
    return opaque("qint32", {integers});
  require_stored(integers);
  const Tensor levels = converted(integers, DType::Float32);
  float* const elements = levels.mutable_data<float>();
  for (int64_t start = 0; start < levels.numel(); start += run) {
    const float zero_point = zero_points[start / run % zero_points.size()];
    for (float& element : std::span(elements + start, run)) element -= zero_point;
  }
  levels.storage().mark_as_weight();
  parts.levels = levels;
  parts.dtype = integers.dtype() == DType::Int8 ? ir::kQInt8 : ir::kQUInt8;
  return ir::to_value(parts);
}

Value quantized_per_channel(const Tensor& integers, const Tensor& scales, const Tensor& zero_points,
                            int64_t axis) {
  if (axis < 0 || axis >= integers.rank() || scales.numel() != integers.size(axis) ||
      zero_points.numel() != integers.size(axis)) {
    fail("scales {} and zero points {} do not fit axis {} of a quantized tensor of shape {}", scales.sizes(),
         zero_points.sizes(), axis, integers.sizes());
  }
  Sizes sizes(integers.rank() - axis, 1);
  sizes[0] = integers.size(axis);
  const Tensor zeros = float_weight(zero_points, sizes);
  return quantized(integers, std::span(zeros.data<float>(), zeros.numel()),
                   contiguous_strides(integers.sizes())[axis],
                   {.scale = float_weight(scales, sizes), .zero_point = zeros});
}

}  // namespace

StorageReader::StorageReader(Zip& zip)
    : zip_(zip), swap_bytes_(read_byte_order(zip) != std::endian::native) {}

Ref<Storage> StorageReader::read_elements(const std::string& record, DType dtype) {
  Memory memory = zip_.read_memory(record);
  normalise(memory, dtype, swap_bytes_);
  return Storage::weight(std::move(memory));
}

Ref<Storage> StorageReader::read(const std::string& record, DType dtype) {
  Ref<Storage>& storage = zip_.storages[record];
  if (!storage)
    storage = zip_.skips_elements ? Storage::unplaced(zip_.entry(record).size) : read_elements(record, dtype);
  const DType known_dtype = dtypes_.try_emplace(record, dtype).first->second;
  if (known_dtype != dtype)
    fail("the record {} is read as both {} and {}", quote(record), known_dtype, dtype);
  return storage;
}

Value StorageReader::read_persistent(const std::string& folder, const Value& id) {
  // ("storage", element type, key, device, element count), and in old files a sixth item, None.
  const Values& parts = tuple_items(id, 5, "a storage's id");
  if (parts[0].string() != "storage") fail("malformed pickle: it refers to a {}", quote(parts[0].string()));
  const auto record = make_ref<StorageRecord>();
  set_element_type(*record, parts[1].string());
  if (parts[3].string() == "meta") record->unreadable = "meta";
  const std::string name = folder + parts[2].string();
  const bool is_empty = parts[4].to_int() == 0 && !zip_.contains(name);
  record->storage = is_empty ? Storage::weight(Memory(0)) : read(name, record->dtype);
  return Value(Ref<Capsule>(record));
}

Value rebuild_tensor(const Value& arguments) {
  // (storage, offset, sizes, strides, requires_grad, hooks), and sometimes a dict of flags.
  const Values& parts = tuple_items(arguments, 4, "a tensor");
  const StorageRecord& record = record_in(parts);
  if (!record.unreadable.empty()) return opaque(record.unreadable, parts);
  if (record.quantized) return opaque("quantized", parts);
  Tensor tensor = view_of(record, parts);
  if (parts.size() > 6 && parts[6].is_dict()) tensor = with_flags_applied(tensor, parts[6].dict());
  if (parts.size() > 4 && identical(parts[4], true) && !is_integral(tensor.dtype()))
    ops::reset_mark(tensor.gradient_record(), true);
  return tensor;
}

Value rebuild_quantized_tensor(const Value& arguments) {
  const Values& parts = tuple_items(arguments, 5, "a quantized tensor");
  const StorageRecord& record = record_in(parts);
  if (!record.unreadable.empty()) return opaque(record.unreadable, parts);
  const Tensor integers = view_of(record, parts);
  if (lacks_elements(integers)) return quantized_outline(integers);
  const Values& how = tuple_items(parts[4], 3, "a tensor's quantization");
  const std::string& scheme = how[0].string();
  if (scheme == "per_tensor_affine")
    return quantized_per_tensor(integers, how[1].to_float(), how[2].to_int());
  if (!scheme.starts_with("per_channel_affine")) fail("unknown quantization scheme {}", quote(scheme));
  const int64_t axis = tuple_items(parts[4], 4, "a tensor's quantization")[3].to_int();
  return quantized_per_channel(integers, how[1].tensor(), how[2].tensor(), axis);
}

Value quantized_per_tensor(const Tensor& integers, double scale, int64_t zero_point) {
  if (lacks_elements(integers)) return quantized_outline(integers);
  const float zero_points[] = {static_cast<float>(zero_point)};
  return quantized(integers, zero_points, integers.numel(), {.scale = scale, .zero_point = zero_point});
}

Value rebuild_sparse_tensor(const Value& arguments) {
  return opaque("sparse", tuple_items(arguments, 1, "a sparse tensor"));
}

}  // namespace rl::archive
