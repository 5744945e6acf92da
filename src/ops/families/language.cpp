// What Python's own syntax and built-in functions compile to, and questions about the run's surroundings.
#include <cstdio>

#include "ir/unit.h"
#include "ops/grad_mode.h"
#include "ops/printing.h"
#include "ops/python_slice.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

Value nothing(Args /*args*/) { return {}; }
Value first_argument(Args args) { return args[0]; }

bool is_same(Args args) {
  if (args.kind(0) != args.kind(1)) return false;
  if (args.kind(0) >= Value::Kind::Tensor) return args[0].identity() == args[1].identity();
  return values_equal(args[0], args[1]);
}

Value unwrap_optional(Args args) {
  if (!args.has(0)) fail("expected a value, found None");
  return args[0];
}

Value range_length(Args args) {
  const Dim step = args.dim(2);
  if (step == 0) fail("a range's step cannot be zero");
  const bool ascends = step > 0;
  const Dim low = args.dim(ascends ? 0 : 1);
  const Dim high = args.dim(ascends ? 1 : 0);
  return ir::to_value(low < high ? (high - low - 1) / (ascends ? step : -step) + 1 : 0);
}

Value range_item(Args args) { return ir::to_value(args.dim(1) + args.dim(0) * args.dim(2)); }

Value tuple_item(Args args) {
  const Values& items = args[0].items();
  return items[wrap_position(args.integer(1), items.size())];
}

Value object_id(Args args) { return reinterpret_cast<intptr_t>(args[0].identity()); }

void declare_syntax(Table& table) {
  table.function("aten::__is__(t1 self, t2 obj) -> bool", [](Args args) -> Value { return is_same(args); })
      .symbolic();
  table
      .function("aten::__isnot__(t1 self, t2 obj) -> bool", [](Args args) -> Value { return !is_same(args); })
      .symbolic();
  table.function("aten::__not__(bool self) -> bool", [](Args args) -> Value { return !args.flag(0); });
  table.function("aten::__range_length(int lo, int hi, int step) -> int", range_length).symbolic();
  table.function("aten::__derive_index(int index, int start, int step) -> int", range_item).symbolic();
  table.function("prim::TupleIndex(Any tup, int i) -> Any", tuple_item).symbolic();
  table.function("aten::_unwrap_optional(t(a)? optional) -> t(a)", unwrap_optional).symbolic();
  table.function("prim::unchecked_unwrap_optional(t(a)? optional) -> t(a)", first_argument).symbolic();
  table.function("aten::wait(Future(t) self) -> t", first_argument).symbolic();
  table.function("prim::id(AnyClassType? x) -> int", object_id).impure();
}

Value enum_field(const Value& member, const char* name) {
  const Object& object = member.object();
  const auto slot = ir::class_of(object).find_field(name);
  if (!slot) fail("expected an enum, found {}", object.type->name());
  return object.slots.at(*slot);
}

bool is_same_member(Args args) {
  return args[0].object().type == args[1].object().type &&
         values_equal(enum_field(args[0], "value"), enum_field(args[1], "value"));
}

void declare_enums(Table& table) {
  table.function("aten::eq.enum(AnyEnumType a, AnyEnumType b) -> bool",
                 [](Args args) -> Value { return is_same_member(args); });
  table.function("aten::ne.enum(AnyEnumType a, AnyEnumType b) -> bool",
                 [](Args args) -> Value { return !is_same_member(args); });
  table.function("prim::EnumName(AnyEnumType enum) -> str",
                 [](Args args) { return enum_field(args[0], "name"); });
  for (const char* type : {"int", "float", "str"}) {
    table.function(text("prim::EnumValue.{0}(AnyEnumType enum) -> {0}", type),
                   [](Args args) { return enum_field(args[0], "value"); });
  }
}

Value raise_exception(Args args) {
  const std::string& message = args.string(0);
  if (!args.has(1)) fail("{}", message);
  const std::string name = args.string(1).substr(args.string(1).rfind('.') + 1);
  fail("{}{}{}", name, message.empty() ? "" : ": ", message);
}

Value assert_number(Args args) {
  if (!is_nonzero(args[0].is_tensor() ? only_element(args.tensor(0)) : args.concrete(0))) {
    fail("{}", args.size() > 1 ? args.string(1) : "expected a true value, found zero");
  }
  return {};
}

Value print_line(Args args) {
  std::string line;
  for (size_t i = 0; i < args.size(); ++i) line += (i ? " " : "") + printed(args[i]);
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fflush(stdout);
  return {};
}

void declare_effects(Table& table) {
  table.function("prim::RaiseException(str msg, str? cls=None) -> ()", raise_exception).impure();
  table.function("aten::_assert_scalar(Scalar self, str assert_msg) -> ()", assert_number).symbolic();
  table.function("aten::_assert_async(Tensor self) -> ()", assert_number).impure();
  table.function("aten::_assert_async.msg(Tensor self, str assert_msg) -> ()", assert_number).impure();
  table.function("prim::Print(...) -> ()", print_line).impure();
  table.function("aten::warn(str message, int stacklevel=2) -> ()", nothing).symbolic();
}

Value set_grad_enabled(Args args) {
  grad_mode() = args.flag(0);
  return {};
}

std::string device_type(const Value& device) {
  return std::string(device.device_name().substr(0, device.device_name().find(':')));
}

Value device_index(Args args) {
  const std::string_view name = args[0].device_name();
  const size_t colon = name.find(':');
  return colon == std::string_view::npos ? Value() : Value(std::stoi(std::string(name.substr(colon + 1))));
}

void declare_devices(Table& table) {
  table.function("aten::device(str a) -> Device", [](Args args) { return Value::device(args.string(0)); });
  table.function("aten::device.with_index(str type, int index) -> Device",
                 [](Args args) { return Value::device(text("{}:{}", args.string(0), args.integer(1))); });
  table.function("aten::eq.device(Device a, Device b) -> bool",
                 [](Args args) -> Value { return identical(args[0], args[1]); });
  table.function("aten::ne.device(Device a, Device b) -> bool",
                 [](Args args) -> Value { return !identical(args[0], args[1]); });
  table.function("prim::type(Device self) -> str", [](Args args) -> Value { return device_type(args[0]); });
  table.function("prim::index(Device self) -> int?", device_index);
}

Value enter_autocast(Args args) {
  if (args.flag(1) && args.string(0) == "cpu")
    fail(
        "autocast on the CPU is not supported in TorchScript. Trace or export the model, or turn autocast off");
  return {};
}

// Autocast for another device leaves tensors on the CPU alone. Freezing writes its conversions out.
void declare_autocast(Table& table) {
  table.function("relight::enter_autocast(str device, bool enabled) -> ()", enter_autocast).symbolic();
  table.function("aten::get_autocast_dtype(str device_type) -> ScalarType", [](Args args) -> Value {
    return args.string(0) == "cpu" ? DType::BFloat16 : DType::Float16;
  });
  table.composite(
      "aten::_autocast_to_reduced_precision(Tensor(a) self, bool cuda_enabled, bool cpu_enabled, ScalarType cuda_dtype, ScalarType cpu_dtype) -> Tensor(a)",
      "return self.to(cpu_dtype) if cpu_enabled and self.dtype == torch.float32 else self");
  table.composite(
      "aten::_autocast_to_full_precision(Tensor(a) self, bool cuda_enabled, bool cpu_enabled) -> Tensor(a)",
      "return self.float() if cpu_enabled and self.dtype in [torch.float16, torch.bfloat16] else self");
}

void declare_surroundings(Table& table) {
  const Function yes = [](Args) -> Value { return true; };
  const Function no = [](Args) -> Value { return false; };
  table.function("aten::is_grad_enabled() -> bool", [](Args) -> Value { return grad_mode(); }).impure();
  table.function("aten::set_grad_enabled(bool val) -> ()", set_grad_enabled).impure();
  table.function("aten::is_scripting() -> bool", yes);
  table.function("aten::is_autocast_enabled() -> bool", no);
  table.function("aten::is_autocast_cpu_enabled() -> bool", no);
  table.function("aten::_get_tracing_state() -> bool", no);
  table.function("aten::has_torch_function(...) -> bool", no).symbolic();
}

}  // namespace

void declare_language(Table& table) {
  declare_syntax(table);
  declare_enums(table);
  declare_effects(table);
  declare_devices(table);
  declare_autocast(table);
  declare_surroundings(table);
}

}  // namespace rl::ops
