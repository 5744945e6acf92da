#include <algorithm>

#include "api/capture/tape.h"
#include "api/copies.h"
#include "api/handles.h"

namespace rl::api::capture {
namespace {

using Kind = Term::Kind;

ir::SourceRange range_of(const SourceLine& line) {
  const auto column = static_cast<uint32_t>(std::clamp<int64_t>(line.column, 0, std::ssize(line.text)));
  ir::Source source{.name = line.file, .text = line.text, .first_line = line.number};
  return {std::make_shared<const ir::Source>(std::move(source)), column,
          static_cast<uint32_t>(line.text.size())};
}

size_t add_variable(Tape& tape, StandIn& tensor) {
  tensor.variable = tape.variables.size();
  if (!tensor.memory->base) tensor.memory->base = tensor.variable;
  tape.variables.push_back({Ref(&tensor)});
  return *tensor.variable;
}

// Numbers the tensors that are new, and adds those to `made`.
Term term_of(const Value& value, Tape& tape, std::vector<size_t>& made) {
  if (auto* tensor = value.capsule<StandIn>()) {
    if (!tensor->variable) made.push_back(add_variable(tape, *tensor));
    return {.kind = Kind::Tensor, .integer = static_cast<int64_t>(*tensor->variable)};
  }
  if (value.is_none()) return {};
  if (value.is_float()) return {.kind = Kind::Float, .real = value.to_float()};
  if (!value.is_sequence())
    return {.kind = value.is_bool() ? Kind::Bool : Kind::Int, .integer = value.to_int()};
  Term sequence{.kind = value.is_list() ? Kind::List : Kind::Tuple};
  for (const Value& item : value.items()) sequence.items.push_back(term_of(item, tape, made));
  return sequence;
}

Values stand_ins_for(const Bound& bound, const Tape& tape) {
  const auto variable = [&](const Term& term) {
    if (term.kind == Kind::Number) return Value(term.real);
    return Value(Ref<Capsule>(tape.variables[term.integer].tensor));
  };
  Values values;
  for (size_t i = 0; i < bound.arguments.size(); ++i) {
    const std::optional<Term>& term = bound.arguments[i];
    values.push_back(term ? value_of(*term, variable) : bound.op->parameters[i].default_value.value());
  }
  return values;
}

bool is_product_of_many_rows(const Recorded& call, const Tape& tape) {
  constexpr int64_t kManyRows = 16;
  const std::string& name = call.op->name;
  const bool is_convolution = name.starts_with("aten::conv");
  if (!is_convolution && name != "aten::linear" && name != "aten::addmm" && name != "aten::matmul")
    return false;
  const ir::TensorSpec& result = tape.variables[call.result.integer].tensor->spec;
  return result.rank() >= 2 && result.numel() >= result.size(is_convolution ? 1 : -1) * kManyRows;
}

Term record(Tape& tape, const Call& call) {
  Recorded recorded{bind(call)};
  const Outcome outcome = infer(*recorded.op, stand_ins_for(recorded, tape), call.grad_enabled);
  recorded.result = term_of(outcome.result, tape, recorded.makes);
  for (const auto& memory : outcome.written) {
    if (memory->base) recorded.writes.push_back(*memory->base);
  }
  // A question about a shape, or an operator such as dropout that handed its argument back.
  if (recorded.makes.empty() && recorded.writes.empty()) return recorded.result;
  for (const std::optional<Term>& term : recorded.arguments) {
    if (term) for_each_variable(*term, [&](size_t variable) { recorded.reads.push_back(variable); });
  }
  if (is_product_of_many_rows(recorded, tape)) {
    for (const size_t read : recorded.reads) tape.variables[tape.base_of(read)].gains_by_packing = true;
  }
  recorded.may_refuse_elements = outcome.may_refuse_elements;
  recorded.grad_enabled = call.grad_enabled;
  recorded.origin = {tape.frames.at(call.place.frame), range_of(call.place.line)};
  return tape.calls.emplace_back(std::move(recorded)).result;
}

bool requires_grad(const Tape& tape, size_t variable) {
  return tape.variables[variable].tensor && tape.variables[variable].tensor->requires_grad();
}

std::optional<size_t> inner_output(const Tape& tape, const std::vector<size_t>& outputs) {
  // For each piece of memory, the first output that went into it.
  std::vector<std::optional<size_t>> sources(tape.variables.size());
  std::vector<bool> is_output(tape.variables.size());
  for (const size_t output : outputs) is_output[tape.base_of(output)] = true;
  for (const Recorded& call : tape.calls) {
    for (const size_t read : call.reads) {
      const size_t from = tape.base_of(read);
      if (!call.grad_enabled || !requires_grad(tape, read) || !(sources[from] || is_output[from])) continue;
      const auto pass_on = [&](size_t to) {
        if (to != from && !sources[to]) sources[to] = sources[from].value_or(from);
      };
      for (const size_t made : call.makes) pass_on(tape.base_of(made));
      std::ranges::for_each(call.writes, pass_on);
    }
  }
  for (const size_t output : outputs) {
    if (requires_grad(tape, output) && sources[tape.base_of(output)]) return sources[tape.base_of(output)];
  }
  return std::nullopt;
}

std::optional<size_t> inner_view(const Tape& tape, const std::vector<size_t>& views,
                                 const std::vector<size_t>& outputs) {
  // For each variable, a view that it comes from. What is written is noted at the base.
  std::vector<std::optional<size_t>> sources(tape.variables.size());
  for (const size_t view : views) sources[view] = view;
  const auto source_of = [&](size_t variable) -> std::optional<size_t> {
    if (!requires_grad(tape, variable)) return std::nullopt;
    return sources[variable] ? sources[variable] : sources[tape.base_of(variable)];
  };
  for (const Recorded& call : tape.calls) {
    for (const size_t read : call.reads) {
      const std::optional<size_t> source = call.grad_enabled ? source_of(read) : std::nullopt;
      const auto pass_on = [&](size_t to) {
        if (!sources[to]) sources[to] = source;
      };
      std::ranges::for_each(call.makes, pass_on);
      std::ranges::for_each(call.writes, pass_on);
    }
  }
  const auto found = std::ranges::find_if(outputs, [&](size_t each) { return source_of(each).has_value(); });
  return found == outputs.end() ? std::nullopt : source_of(*found);
}

}  // namespace

Slice slice_of(const Tape& tape, const std::vector<size_t>& outputs, Effects effects) {
  std::vector<bool> is_needed(tape.variables.size());
  const auto need = [&](size_t variable) { is_needed[variable] = is_needed[tape.base_of(variable)] = true; };
  const auto needed = [&](size_t variable) -> bool { return is_needed[variable]; };
  const auto is_seen = [&](size_t base) { return effects == Effects::Kept && tape.variables[base].is_input; };
  std::ranges::for_each(outputs, need);
  Slice slice;
  for (auto call = tape.calls.rbegin(); call != tape.calls.rend(); ++call) {
    if (std::ranges::none_of(call->makes, needed) && std::ranges::none_of(call->writes, needed) &&
        std::ranges::none_of(call->writes, is_seen)) {
      if (effects == Effects::Dropped || !call->may_refuse_elements) continue;
      slice.unread.push_back(call->makes.empty() ? call->writes[0] : call->makes[0]);
    }
    std::ranges::for_each(call->reads, need);
    slice.calls.push_back(&*call);
  }
  std::ranges::reverse(slice.calls);
  for (size_t variable = 0; variable < is_needed.size(); ++variable) {
    if (is_needed[variable] && tape.variables[variable].is_input) slice.inputs.push_back(variable);
  }
  return slice;
}

}  // namespace rl::api::capture

namespace relight::detail::capture {

namespace inner = rl::api::capture;
using rl::api::guarded;

MissingGradient::~MissingGradient() = default;

struct Recorder::State : inner::Tape {};

Recorder::Recorder() : state_(std::make_unique<State>()) {}
Recorder::~Recorder() = default;

size_t Recorder::add_input(const Form& form, std::string name) {
  const rl::ir::TensorSpec spec(static_cast<rl::DType>(form.dtype),
                                rl::ir::Shape(form.sizes.begin(), form.sizes.end()),
                                rl::ir::Shape(form.strides.begin(), form.strides.end()), 0);
  const inner::Memory memory{.is_input = true, .requires_grad = form.requires_grad};
  const auto tensor = rl::make_ref<inner::StandIn>(spec, std::make_shared<inner::Memory>(memory));
  const size_t number = inner::add_variable(*state_, *tensor);
  state_->variables[number].name = std::move(name);
  state_->variables[number].is_input = true;
  return number;
}

size_t Recorder::add_number(std::string name) {
  state_->variables.push_back({.name = std::move(name), .is_input = true});
  return state_->variables.size() - 1;
}

size_t Recorder::add_frame(const std::optional<Place>& caller, std::string path, std::string class_name,
                           std::string method) {
  rl::ir::Frame frame{
      .path = std::move(path), .class_name = std::move(class_name), .method = std::move(method)};
  if (caller) {
    frame.caller = state_->frames.at(caller->frame);
    frame.call_site = inner::range_of(caller->line);
  }
  state_->frames.push_back(std::make_shared<const rl::ir::Frame>(std::move(frame)));
  return state_->frames.size() - 1;
}

Term Recorder::record(const Call& call) {
  try {
    return inner::record(*state_, call);
  } catch (const MissingGradient&) {
    throw;
  } catch (const std::exception&) {
    rl::api::rethrow_public();
  }
}

size_t Recorder::call_count() const { return state_->calls.size(); }
size_t Recorder::variable_count() const { return state_->variables.size(); }
const std::string& Recorder::input_name(size_t number) const { return state_->variables[number].name; }

Variable Recorder::variable(size_t number) const {
  const inner::Tape::Entry& entry = state_->variables[number];
  if (!entry.tensor) return {.form = {DType::Float64}, .base = number, .is_input = true};
  const rl::Sizes sizes = rl::ir::hints(entry.tensor->spec.sizes);
  const rl::Sizes strides = rl::ir::hints(entry.tensor->spec.strides);
  return {.form = {static_cast<DType>(entry.tensor->spec.dtype),
                   {sizes.begin(), sizes.end()},
                   {strides.begin(), strides.end()},
                   entry.tensor->requires_grad()},
          .base = state_->base_of(number),
          .is_input = entry.is_input,
          .is_written = entry.tensor->memory->is_written,
          .gains_by_packing = entry.gains_by_packing};
}

Needs Recorder::needs(const std::vector<size_t>& outputs) const {
  const inner::Slice slice = inner::slice_of(*state_, outputs, inner::Effects::Kept);
  Needs needs{slice.inputs};
  for (const inner::Recorded* call : slice.calls) needs.operators.push_back(call->op->name);
  return needs;
}

std::optional<size_t> Recorder::inner_output(const std::vector<size_t>& outputs) const {
  return inner::inner_output(*state_, outputs);
}

std::optional<size_t> Recorder::inner_view(const std::vector<size_t>& views,
                                           const std::vector<size_t>& outputs) const {
  return inner::inner_view(*state_, views, outputs);
}

Module Recorder::module(const std::vector<size_t>& outputs, const Options& options) const {
  return guarded([&] { return inner::flat_module(*state_, outputs, options); });
}

Module Recorder::gradient_module(const std::vector<size_t>& inputs, const std::vector<size_t>& outputs,
                                 const Options& options) const {
  return guarded([&] { return inner::gradient_module(*state_, inputs, outputs, options); });
}

Module Recorder::model(const std::vector<size_t>& inputs, const Term& result,
                       const std::vector<Attribute>& attributes, const Options& options) const {
  return guarded([&] { return inner::tree_module(*state_, inputs, result, attributes, options); });
}

Tensor frozen_copy(const Tensor& tensor) {
  return guarded([&] { return Access::tensor(rl::api::weight_copy(Access::open(tensor))); });
}

}  // namespace relight::detail::capture
