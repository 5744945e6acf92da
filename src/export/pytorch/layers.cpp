#include "export/pytorch/layers.h"

#include <algorithm>

#include "base/error.h"
#include "export/pytorch/layout.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/names.h"

namespace rl::pytorch {
namespace {

using Role = ir::ClassType::Role;

// (3, 3) is written 3, and a list as a tuple.
ExprPtr argument_literal(const Value& value, const std::string& hint) {
  if (!value.is_sequence()) return with_hint(literal_of(value), hint);
  const Values& items = value.items();
  const auto is_first = [&](const Value& item) { return identical(item, items[0]); };
  const bool is_uniform = !items.empty() && !items[0].is_none() && std::ranges::all_of(items, is_first);
  const bool counts_items = is_among(hint, "normalized_shape unflattened_size") && items.size() != 1;
  return with_hint(literal_of(is_uniform && !counts_items ? items[0] : Value::tuple(items)), hint);
}

// Whether the call is just that of the real layer, as it must be for a whole model.
bool is_whole(const RecurrentCall& call, bool is_lstm) {
  const std::vector<Term>& results = call.result.items;
  const auto is = [](const Term& term, size_t position) {
    return term.is(Term::Kind::Result) && term.index == position;
  };
  if (call.inputs.size() != 1 || results.size() != 2 || !is(results[0], 0)) return false;
  const std::vector<Term>& states = results[1].items;
  return is_lstm ? states.size() == 2 && is(states[0], 1) && is(states[1], 2) : is(results[1], 1);
}

// Whether the rest of the model asks only for what the real layer has too.
bool is_used_as_layer(const Object& module, const Survey& survey) {
  constexpr std::string_view kKnown = "batch_first embed_dim head_dim num_heads training";
  const ir::ClassType& type = ir::class_of(module);
  for (size_t slot = 0; slot < module.slots.size(); ++slot) {
    const ir::ClassType::Field& field = type.fields()[slot];
    const bool is_state = field.role != Role::Plain || module_in(module.slots[slot]);
    const bool is_known = is_state || is_among(field.name, kKnown) || field.name == "bias";
    if (survey.is_assigned(type, field.name) && !field.name.starts_with("_flat_weights")) return false;
    if (!is_known && survey.used_from_outside.contains({&type, field.name})) return false;
  }
  return std::ranges::none_of(type.methods(), [&](const auto& method) {
    const std::string& name = method->name();
    const bool is_used = survey.used_from_outside.contains({&type, name}) ||
                         survey.used_from_outside.contains({nullptr, name});
    return name == "__call__" || (is_used && !is_forward(name));
  });
}

}  // namespace

void require(bool condition) {
  if (!condition) fail("the module is not what its name says");
}

bool is_forward(std::string_view method) {
  return method.starts_with("forward") &&
         method.find_first_not_of("_0123456789", 7) == std::string_view::npos;
}

const Value* LayerDraft::find_setting(const std::string& key) const {
  const ir::ClassType& type = ir::class_of(module);
  if (const std::optional<size_t> slot = type.find_field(key)) return &module.slots.at(*slot);
  const auto found =
      std::ranges::find_if(type.constants, [&](const auto& entry) { return entry.first == key; });
  return found == type.constants.end() ? nullptr : &found->second;
}

const Value& LayerDraft::setting(const std::string& key) const {
  require(has_setting(key));
  return *find_setting(key);
}

void LayerDraft::positional(const std::string& key, const Value& value) {
  arguments.push_back(argument_literal(value, key));
}

void LayerDraft::option(const std::string& key, const Value& value, const char* usual) {
  arguments.push_back(keyword(key, argument_literal(value, key), usual));
}

void LayerDraft::expect_tensor(const std::string& key, const Sizes& sizes, Role role) {
  const ir::ClassType& type = ir::class_of(module);
  const Tensor& found = tensor(key);
  require(found.sizes() == sizes && type.find_field(key) &&
          type.fields()[*type.find_field(key)].role == role);
  expected_.insert(key);
  if (key == "num_batches_tracked") return require(found.dtype() == DType::Int64);
  require(is_floating(found.dtype()) && dtype.value_or(found.dtype()) == found.dtype());
  dtype = found.dtype();
}

void LayerDraft::expect_parameter(const std::string& key, const Sizes& sizes) {
  expect_tensor(key, sizes, Role::Parameter);
}
void LayerDraft::expect_buffer(const std::string& key, const Sizes& sizes) {
  expect_tensor(key, sizes, Role::Buffer);
}

ExprPtr LayerDraft::finish() {
  for (size_t slot = 0; slot < module.slots.size(); ++slot) {
    const Value& value = module.slots[slot];
    require(value.kind() != Value::Kind::Capsule);
    if (value.is_tensor() || value.is_object())
      require(expected_.contains(ir::class_of(module).fields()[slot].name));
  }
  if (dtype)
    arguments.push_back(keyword("dtype", dtype_literal(static_cast<int64_t>(*dtype)), "torch.float32"));
  return call("nn." + name, arguments);
}

Layer Layers::recognize(const Object& module) {
  const ir::ClassType& type = ir::class_of(module);
  require(is_from_torch_nn(type) && is_used_as_layer(module, survey_));
  LayerDraft large(module);
  const auto constructor_of = [&](const Object& child) {
    require(covers(ir::class_of(child)));
    return of(child).constructor;
  };
  if (read_large_layer(large, constructor_of)) return {large.finish()};

  // A traced layer has a method for each call.
  Layer layer;
  for (const auto& method : type.methods()) {
    if (!is_forward(method->name())) continue;
    const std::optional<Summary> summary = summarize(module, *method);
    require(summary.has_value());
    LayerDraft draft(module);
    const bool is_recurrent = is_among(draft.name, "LSTM GRU RNN");
    if (is_recurrent) {
      layer.calls[method->name()] = read_traced_recurrence(draft, *summary);
      require(!survey_.paths.at(&type).empty() ||
              is_whole(layer.calls[method->name()], draft.name == "LSTM"));
    } else {
      read_operator_layer(draft, *summary);
    }
    const ExprPtr constructor = draft.finish();
    require(!layer.constructor || on_one_line(layer.constructor) == on_one_line(constructor));
    const bool has_modes =
        draft.name.find("Dropout") != std::string::npos || draft.has_tensor("running_mean") || is_recurrent;
    layer.constructor = constructor;
    layer.needs_eval = has_modes && !summary->reads_training;
  }
  return layer;
}

const Layer& Layers::of(const Object& module) {
  const auto [entry, is_new] = layers_.try_emplace(&module);
  if (!is_new) return entry->second;
  try {
    entry->second = recognize(module);
  } catch (const Error&) {
    entry->second = {};
  }
  return entry->second;
}

bool Layers::covers(const ir::ClassType& type) {
  const auto found = survey_.instances.find(&type);
  return found != survey_.instances.end() && std::ranges::all_of(found->second, [&](const Object* module) {
           return of(*module).constructor != nullptr;
         });
}

}  // namespace rl::pytorch
