// Numbers, strings and containers.
#include <fmt/core.h>

#include <algorithm>

#include "api/c/boundary.h"

namespace rl::api::c {
namespace {

using ValueKind = relight::Value::Kind;

relight_kind code_of(ValueKind kind) {
  switch (kind) {
    case ValueKind::None: return RELIGHT_KIND_NONE;
    case ValueKind::Bool: return RELIGHT_KIND_BOOL;
    case ValueKind::Int: return RELIGHT_KIND_INT;
    case ValueKind::Float: return RELIGHT_KIND_FLOAT;
    case ValueKind::Complex: return RELIGHT_KIND_COMPLEX;
    case ValueKind::String: return RELIGHT_KIND_STRING;
    case ValueKind::Device: return RELIGHT_KIND_DEVICE;
    case ValueKind::Tensor: return RELIGHT_KIND_TENSOR;
    case ValueKind::List: return RELIGHT_KIND_LIST;
    case ValueKind::Tuple: return RELIGHT_KIND_TUPLE;
    case ValueKind::Dict: return RELIGHT_KIND_DICT;
    case ValueKind::Object: return RELIGHT_KIND_OBJECT;
    case ValueKind::Opaque: break;
  }
  return RELIGHT_KIND_OPAQUE;
}

int64_t length_of(const relight::Value& value) {
  switch (value.kind()) {
    case ValueKind::String:
    case ValueKind::Device: return std::ssize(value.to_string());
    case ValueKind::List:
    case ValueKind::Tuple: return std::ssize(value.items());
    case ValueKind::Dict: return std::ssize(value.entries());
    default: throw relight::Error("only a list, a tuple, a dict or a string has a length");
  }
}

using NewHandles = std::vector<std::unique_ptr<relight_value>>;

void add_handle(NewHandles& handles, const relight::Value& value) {
  handles.push_back(std::make_unique<relight_value>(relight_value{value}));
}

void hand_over(NewHandles& handles, relight_value** places) {
  for (auto& handle : handles) *places++ = handle.release();
}

void clear_places(relight_value** places, int64_t count) {
  if (places) std::fill_n(places, count, nullptr);
}

}  // namespace
}  // namespace rl::api::c

namespace c = rl::api::c;

relight_status relight_value_none(relight_value** result) {
  return c::produce(__func__, result, [] { return relight::Value(); });
}

relight_status relight_value_bool(int32_t flag, relight_value** result) {
  return c::produce(__func__, result, [&] { return relight::Value(flag != 0); });
}

relight_status relight_value_int(int64_t number, relight_value** result) {
  return c::produce(__func__, result, [&] { return relight::Value(number); });
}

relight_status relight_value_float(double number, relight_value** result) {
  return c::produce(__func__, result, [&] { return relight::Value(number); });
}

relight_status relight_value_complex(double real, double imaginary, relight_value** result) {
  return c::produce(__func__, result, [&] { return relight::Value(std::complex(real, imaginary)); });
}

relight_status relight_value_string(const char* bytes, int64_t length, relight_value** result) {
  return c::produce(__func__, result, [&] {
    const std::span letters = c::array_of(bytes, length, "bytes");
    return relight::Value(std::string(letters.begin(), letters.end()));
  });
}

relight_status relight_value_list(relight_value* const* items, int64_t count, relight_value** result) {
  return c::produce(__func__, result,
                    [&] { return relight::Value::list(c::Gathered(items, count, "items").items()); });
}

relight_status relight_value_tuple(relight_value* const* items, int64_t count, relight_value** result) {
  return c::produce(__func__, result,
                    [&] { return relight::Value::tuple(c::Gathered(items, count, "items").items()); });
}

relight_status relight_value_dict(relight_value* const* keys, relight_value* const* items, int64_t count,
                                  relight_value** result) {
  return c::produce(__func__, result, [&] {
    const c::Gathered firsts(keys, count, "keys");
    const c::Gathered seconds(items, count, "items");
    std::vector<relight::Value::Entry> entries;
    for (int64_t i = 0; i < count; ++i) entries.emplace_back(firsts.items()[i], seconds.items()[i]);
    return relight::Value::dict(entries);
  });
}

relight_status relight_value_module(relight_module* module, relight_value** result) {
  return c::produce(__func__, result, [&] { return relight::Value(c::contents_of(module, "module")); });
}

relight_status relight_value_share(relight_value* value, relight_value** result) {
  return c::produce(__func__, result, [&] { return c::contents_of(value, "value"); });
}

relight_status relight_value_kind(relight_value* value, relight_kind* result) {
  return c::answer(__func__, result, [&] { return c::code_of(c::contents_of(value, "value").kind()); });
}

relight_status relight_value_length(relight_value* value, int64_t* result) {
  return c::answer(__func__, result, [&] { return c::length_of(c::contents_of(value, "value")); });
}

relight_status relight_value_to_bool(relight_value* value, int32_t* result) {
  return c::answer(__func__, result, [&] { return c::contents_of(value, "value").to_bool(); });
}

relight_status relight_value_to_int(relight_value* value, int64_t* result) {
  return c::answer(__func__, result, [&] { return c::contents_of(value, "value").to_int(); });
}

relight_status relight_value_to_float(relight_value* value, double* result) {
  return c::answer(__func__, result, [&] { return c::contents_of(value, "value").to_float(); });
}

relight_status relight_value_to_complex(relight_value* value, double* real, double* imaginary) {
  return c::attempt(__func__, [&] {
    const std::complex<double> number = c::contents_of(value, "value").to_complex();
    *c::present(real, "real") = number.real();
    *c::present(imaginary, "imaginary") = number.imag();
  });
}

relight_status relight_value_to_module(relight_value* value, relight_module** result) {
  return c::produce(__func__, result, [&] { return c::contents_of(value, "value").to_object(); });
}

relight_status relight_value_to_string(relight_value* value, char* bytes, int64_t capacity) {
  return c::attempt(__func__, [&] {
    const std::string text = c::contents_of(value, "value").to_string();
    if (c::array_of(bytes, capacity, "bytes").size() <= text.size()) {
      throw c::Misuse(fmt::format("'capacity' must be at least {}, got {}", text.size() + 1, capacity));
    }
    std::copy_n(text.c_str(), text.size() + 1, bytes);
  });
}

relight_status relight_value_to_items(relight_value* value, relight_value** items, int64_t count) {
  c::clear_places(items, count);
  return c::attempt(__func__, [&] {
    c::check_array(items, count, "items");
    c::NewHandles handles;
    for (const relight::Value& item : c::contents_of(value, "value").items()) c::add_handle(handles, item);
    c::check_length("count", count, std::ssize(handles));
    c::hand_over(handles, items);
  });
}

relight_status relight_value_to_entries(relight_value* value, relight_value** keys, relight_value** items,
                                        int64_t count) {
  c::clear_places(keys, count);
  c::clear_places(items, count);
  return c::attempt(__func__, [&] {
    c::check_array(keys, count, "keys");
    c::check_array(items, count, "items");
    c::NewHandles firsts;
    c::NewHandles seconds;
    for (const auto& [key, item] : c::contents_of(value, "value").entries()) {
      c::add_handle(firsts, key);
      c::add_handle(seconds, item);
    }
    c::check_length("count", count, std::ssize(firsts));
    c::hand_over(firsts, keys);
    c::hand_over(seconds, items);
  });
}
