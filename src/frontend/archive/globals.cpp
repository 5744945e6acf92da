#include "frontend/archive/globals.h"

#include "base/dict.h"
#include "base/error.h"
#include "frontend/archive/objects.h"
#include "frontend/archive/quote.h"
#include "frontend/script/compiler.h"

namespace rl::archive {
namespace {

using Construct = Value (*)(const Value& arguments);

struct Global : Capsule {
  std::string describe() const override { return "pickle global"; }

  // One of these is set.
  Construct construct = nullptr;
  const ir::ClassType* type = nullptr;
  bool numbers_tensors = false;
};

// Lists and dicts carry no element type here, so the helpers that tag them only unwrap.
Value first_argument(const Value& arguments) { return tuple_items(arguments, 1, "a typed container")[0]; }

Value complex_number(const Value& arguments) {
  const Values& parts = tuple_items(arguments, 2, "a complex number");
  return Complex{parts[0].to_float(), parts[1].to_float()};
}

constexpr std::pair<std::string_view, Construct> kConstructors[] = {
    {"torch._utils._rebuild_tensor_v2", rebuild_tensor},
    {"torch._utils._rebuild_qtensor", rebuild_quantized_tensor},
    {"torch._utils._rebuild_sparse_tensor", rebuild_sparse_tensor},
    {"torch.jit._pickle.restore_type_tag", first_argument},
    {"torch.jit._pickle.build_intlist", first_argument},
    {"torch.jit._pickle.build_doublelist", first_argument},
    {"torch.jit._pickle.build_boollist", first_argument},
    {"torch.jit._pickle.build_tensorlist", first_argument},
    {"__main__.IntList", first_argument},
    {"builtins.complex", complex_number},
    {"torch.device", [](const Value&) { return Value::device(); }},
    // Only ever a tensor's hooks, which are never saved.
    {"collections.OrderedDict", [](const Value&) { return Value(); }},
};

}  // namespace

Value ArchiveGlobals::global(std::string_view module, std::string_view name) {
  constexpr std::string_view kStorage = "Storage";
  if (module == "torch" && name.ends_with(kStorage)) {
    return std::string(name.substr(0, name.size() - kStorage.size()));
  }
  if (module == "torch" && (name.starts_with("per_tensor_") || name.starts_with("per_channel_"))) {
    return std::string(name);
  }
  const std::string qualified_name = text("{}.{}", module, name);
  if (qualified_name.starts_with("__torch__.")) return class_global(qualified_name);
  const auto global = make_ref<Global>();
  for (const auto& [allowed, construct] : kConstructors) {
    if (allowed == qualified_name) global->construct = construct;
  }
  global->numbers_tensors =
      qualified_name == "torch.jit._pickle.build_tensor_from_id" || qualified_name == "__main__.TensorID";
  if (!global->construct && !global->numbers_tensors) return PickleContext::global(module, name);
  return Value(Ref<Capsule>(global));
}

Value ArchiveGlobals::class_global(const std::string& qualified_name) const {
  const auto global = make_ref<Global>();
  global->type = script::native_class(*archive_.unit, qualified_name);
  if (!global->type) global->type = archive_.unit->find_class(qualified_name);
  if (!global->type) fail("the archive has no code for its class {}", quote(qualified_name));
  return Value(Ref<Capsule>(global));
}

Value ArchiveGlobals::reduce(const Value& global, const Value& arguments) {
  const auto* callee = global.capsule<Global>();
  if (callee && callee->construct) return callee->construct(arguments);
  if (callee && callee->numbers_tensors) return table_entry(first_argument(arguments));
  if (callee && callee->type->flavor == ir::ClassType::Flavor::Enum) {
    return enum_member(*callee->type, arguments);
  }
  return PickleContext::reduce(global, arguments);
}

Value ArchiveGlobals::build(const Value& global, const Value& state) {
  const auto* maker = global.capsule<Global>();
  if (!maker) return PickleContext::build(global, state);
  // PyTorch 1.1 wrote its helpers as classes, with the argument as their state.
  if (!maker->type) return reduce(global, Value::tuple({state}));
  return object_from_state(*maker->type, state, archive_.pending_states);
}

Value ArchiveGlobals::table_entry(const Value& number) const {
  if (number.to_int() < 0 || number.to_int() >= std::ssize(tensor_table_)) {
    fail("malformed pickle: it refers to tensor {} of {}", number.to_int(), tensor_table_.size());
  }
  return tensor_table_[number.to_int()];
}

}  // namespace rl::archive
