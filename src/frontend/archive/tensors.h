// Tensors, from the records that hold their bytes and the tuples that describe them.
#pragma once

#include <map>
#include <string>

#include "base/value.h"
#include "frontend/archive/zip.h"

namespace rl::archive {

// Reads each record once, so that views of a storage share it.
class StorageReader {
 public:
  explicit StorageReader(Zip& zip);

  Ref<Storage> read(const std::string& record, DType dtype);
  // The storage behind a persistent id, for the functions below. Its record lies in `folder`.
  Value read_persistent(const std::string& folder, const Value& id);

 private:
  Ref<Storage> read_elements(const std::string& record, DType dtype);

  Zip& zip_;
  bool swap_bytes_;
  std::map<std::string, DType> dtypes_;
};

// These take the arguments of their namesakes in torch._utils. A storage's type and a quantization
// scheme are strings here: "Float", "per_tensor_affine".
Value rebuild_tensor(const Value& arguments);
Value rebuild_quantized_tensor(const Value& arguments);
Value rebuild_sparse_tensor(const Value& arguments);

Value quantized_per_tensor(const Tensor& integers, double scale, int64_t zero_point);

}  // namespace rl::archive
