#include "passes/specialize/exporter.h"

#include "base/descent.h"
#include "base/dict.h"

namespace rl::passes {

using Kind = Result::Kind;

size_t Exporter::add(const Value& value) {
  const auto* tensor = value.capsule<TracedTensor>();
  if (tensor) tensors_.push_back(value);
  if (tensor && !tensor->parent) return whole_of(*tensor->alias);
  if (!value.identity()) return append({Kind::Scalar, value});
  if (const auto [entry, is_new] = numbers_.try_emplace(value.identity()); !is_new) {
    if (!entry->second) throw Break();  // an object that holds itself
    return *entry->second;
  }
  const Descent descent(value);
  const size_t number = append(describe(value));
  numbers_[value.identity()] = number;
  return number;
}

Result Exporter::describe(const Value& value) {
  if (const std::optional<size_t> source = importer_.source_of(value)) return {Kind::Source, {}, *source};
  if (const auto* tensor = value.capsule<TracedTensor>())
    return {Kind::View, {}, 0, tensor->spec, {whole_of(*tensor->alias)}};
  if (value.is_tensor()) throw Break();
  Result result{Kind::Scalar};
  if (value.is_sequence()) {
    result.kind = value.is_list() ? Kind::List : Kind::Tuple;
    for (const Value& item : value.items()) result.parts.push_back(add(item));
  } else if (value.is_dict()) {
    result.kind = Kind::Dict;
    for (const auto& [key, item] : value.dict().entries())
      result.parts.insert(result.parts.end(), {add(key), add(item)});
  } else if (value.is_object()) {
    result.kind = Kind::Object;
    result.type = value.object().type;
    for (const Value& slot : value.object().slots) result.parts.push_back(add(slot));
  } else {
    result.value = value;
  }
  return result;
}

size_t Exporter::whole_of(const Alias& alias) {
  std::optional<size_t>& number = numbers_[&alias];
  if (number) return *number;
  if (alias.source) return number.emplace(append({Kind::Source, {}, *alias.source}));
  return number.emplace(append({Kind::Output, {}, add_output(alias.contents), alias.whole}));
}

void Exporter::write_back(const Alias& alias) {
  const auto source = region_.sources.begin() + static_cast<ptrdiff_t>(alias.source.value());
  source->is_written = true;
  const size_t input = std::count_if(region_.sources.begin(), source,
                                     [](const Source& each) { return each.check == Source::Check::Tensor; });
  region_.tensor_writes.push_back({input, add_output(alias.contents)});
}

size_t Exporter::add_output(ir::Var* var) {
  ir::Vars& outputs = region_.graph->body().outputs;
  outputs.push_back(var);
  return outputs.size() - 1;
}

size_t Exporter::append(Result result) {
  region_.results.push_back(std::move(result));
  return region_.results.size() - 1;
}

}  // namespace rl::passes
