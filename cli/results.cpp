#include "results.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "relight/detail/observe.h"

namespace relight::cli {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Value::Kind;

constexpr int64_t kShownElements = 8;
constexpr size_t kShownLeaves = 40;

std::string dumped(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

// For anything but a tensor. A leaf that is a container is empty.
std::pair<const char*, Json> type_and_value(const Value& value) {
  switch (value.kind()) {
    case Kind::None: return {"None", nullptr};
    case Kind::Bool: return {"bool", value.to_bool()};
    case Kind::Int: return {"int", value.to_int()};
    case Kind::Float: return {"float", value.to_float()};
    case Kind::Complex:
      return {"complex", Json::array({value.to_complex().real(), value.to_complex().imag()})};
    case Kind::String: return {"str", value.to_string()};
    case Kind::Device: return {"device", value.to_string()};
    case Kind::List: return {"list", Json::array()};
    case Kind::Tuple: return {"tuple", Json::array()};
    case Kind::Dict: return {"dict", Json::object()};
    case Kind::Object: return {"object", strip_mangling(value.to_object().class_name())};
    default: return {"opaque", "?"};
  }
}

std::string value_text(const Value& value) {
  switch (value.kind()) {
    case Kind::None: return "None";
    case Kind::Float: return fmt::format("{:.6g}", value.to_float());
    case Kind::Complex:
      return fmt::format("{:.6g}{:+.6g}j", value.to_complex().real(), value.to_complex().imag());
    default: return dumped(type_and_value(value).second);
  }
}

void collect(const std::string& name, const Value& value, std::vector<Leaf>& leaves) {
  const size_t before = leaves.size();
  if (value.kind() == Kind::List || value.kind() == Kind::Tuple) {
    const std::vector<std::string> fields = value.field_names();
    size_t index = 0;
    for (const Value& item : value.items()) {
      collect(fields.empty() ? fmt::format("{}[{}]", name, index) : name + "." + fields[index], item, leaves);
      ++index;
    }
  } else if (value.kind() == Kind::Dict) {
    for (const auto& [key, item] : value.entries()) {
      collect(fmt::format("{}[{}]", name, value_text(key)), item, leaves);
    }
  }
  if (leaves.size() == before) leaves.push_back({name, value});
}

bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }

template <class T>
std::vector<Value> first_as(const Tensor& tensor) {
  const Tensor plain = tensor.copy(dtype_of<T>());
  return {plain.data<T>(), plain.data<T>() + std::min(plain.numel(), kShownElements)};
}

std::vector<Value> first_elements(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::Bool: return first_as<bool>(tensor);
    case DType::Float16:
    case DType::BFloat16:
    case DType::Float32:
    case DType::Float64: return first_as<double>(tensor);
    case DType::Complex64:
    case DType::Complex128: return first_as<std::complex<double>>(tensor);
    default: return first_as<int64_t>(tensor);
  }
}

// Of the finite elements. Complex numbers have none.
struct Statistics {
  double min = INFINITY;
  double max = -INFINITY;
  double mean = 0;
  int64_t not_finite = 0;
};

std::optional<Statistics> statistics_of(const Tensor& tensor) {
  if (tensor.numel() == 0 || is_complex(tensor.dtype())) return std::nullopt;
  const Tensor plain = tensor.copy(DType::Float64);
  Statistics statistics;
  for (const double element : std::span(plain.data<double>(), plain.numel())) {
    if (!std::isfinite(element)) {
      ++statistics.not_finite;
      continue;
    }
    statistics.min = std::min(statistics.min, element);
    statistics.max = std::max(statistics.max, element);
    statistics.mean += element;
  }
  statistics.mean /= static_cast<double>(plain.numel() - statistics.not_finite);
  return statistics;
}

std::string tensor_text(const Tensor& tensor) {
  std::string text =
      to_string(tensor.dtype()) + dumped(std::vector(tensor.shape().begin(), tensor.shape().end()));
  for (const Value& element : first_elements(tensor)) text += " " + value_text(element);
  if (tensor.numel() <= kShownElements) return text;
  text += " ...";
  if (const std::optional<Statistics> found = statistics_of(tensor)) {
    text += fmt::format(" (min {:.6g}, max {:.6g}, mean {:.6g}", found->min, found->max, found->mean);
    text += found->not_finite ? fmt::format("; {} not finite)", found->not_finite) : ")";
  }
  return text;
}

Json leaf_json(const Leaf& leaf) {
  if (leaf.value.kind() != Kind::Tensor) {
    const auto [type, value] = type_and_value(leaf.value);
    return {{"name", leaf.name}, {"type", type}, {"value", value}};
  }
  const Tensor tensor = leaf.value.to_tensor();
  Json json = {{"name", leaf.name}, {"type", "Tensor"}, {"dtype", to_string(tensor.dtype())}};
  json["shape"] = std::vector(tensor.shape().begin(), tensor.shape().end());
  json["first"] = Json::array();
  for (const Value& element : first_elements(tensor)) json["first"].push_back(type_and_value(element).second);
  if (const std::optional<Statistics> found = statistics_of(tensor)) {
    json.update(
        {{"min", found->min}, {"max", found->max}, {"mean", found->mean}, {"not_finite", found->not_finite}});
  }
  return json;
}

template <class T>
Tensor tensor_of(T number) {
  return Tensor::borrow(&number, {}).copy();
}

std::optional<Tensor> as_tensor(const Value& value) {
  switch (value.kind()) {
    case Kind::Tensor: return value.to_tensor();
    case Kind::Bool: return tensor_of(value.to_bool());
    case Kind::Int: return tensor_of(value.to_int());
    case Kind::Float: return tensor_of(value.to_float());
    case Kind::Complex: return tensor_of(value.to_complex());
    default: return std::nullopt;
  }
}

}  // namespace

std::vector<Leaf> leaves_of(const Value& result, const std::string& name) {
  std::vector<Leaf> leaves;
  collect(name, result, leaves);
  return leaves;
}

std::string summary_text(const std::vector<Leaf>& leaves) {
  std::string text;
  size_t untapped = 0;
  for (const auto& [name, value, tap] : leaves) {
    if (!tap && ++untapped > kShownLeaves) continue;
    text += detail::printable(name) + ": " +
            (value.kind() == Kind::Tensor ? tensor_text(value.to_tensor()) : value_text(value)) + "\n";
  }
  if (untapped > kShownLeaves) text += fmt::format("and {} more\n", untapped - kShownLeaves);
  return text;
}

std::string summary_json(const std::vector<Leaf>& leaves, const std::vector<std::string>& files) {
  Json summary;
  if (files.empty()) {
    summary["version"] = kJsonVersion;
  } else {
    summary["files"] = files;
  }
  summary["results"] = Json::array();
  for (const Leaf& leaf : leaves) {
    Json json = leaf_json(leaf);
    if (leaf.tap) json.update({{"path", leaf.tap->first}, {"call", leaf.tap->second}});
    summary[leaf.tap ? "taps" : "results"].push_back(std::move(json));
  }
  return dumped(summary);
}

std::string failure_json(const std::string& error, const std::vector<std::string>& files) {
  return dumped({{"files", files}, {"error", error}});
}

std::vector<Tensor> tensors_of(const std::vector<Leaf>& leaves) {
  std::vector<Tensor> tensors;
  for (const Leaf& leaf : leaves) {
    if (const std::optional<Tensor> tensor = as_tensor(leaf.value)) tensors.push_back(*tensor);
  }
  return tensors;
}

}  // namespace relight::cli
