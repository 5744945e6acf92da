// Checks what a caller passes against what a method or an attribute declares.
#pragma once

#include <array>

#include "api/handles.h"

namespace rl::api {

// The value as one of `type`, or nothing if it does not fit. A number passes for a wider one, a list and a
// tuple for each other, and "cpu" for a device.
std::optional<Value> coerced(const Value& value, const ir::Type& type);

enum class LazyArrays : uint8_t { Computed, Kept };

// The same for a caller's value, which must hold no object of another model.
std::optional<Value> admitted(const relight::Value& value, const ir::Type& type, const Model& model,
                              LazyArrays arrays = LazyArrays::Computed);

// "List[int]", for an error.
std::string type_name_of(const relight::Value& value);

// Without the receiver.
std::string signature_of(const ir::Schema& method);

// One value for each parameter, the receiver first. It allocates only for a very long signature.
class Arguments {
 public:
  Arguments(const Receiver& receiver, const ir::Schema& schema, std::span<const relight::Value> positional,
            std::span<const relight::Keyword> keywords, LazyArrays arrays = LazyArrays::Computed);
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  std::span<const Value> values() const { return values_; }

 private:
  std::array<Value, 16> few_;
  Values many_;
  std::span<Value> values_;
};

}  // namespace rl::api
