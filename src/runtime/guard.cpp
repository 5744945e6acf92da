#include "runtime/guard.h"

#include "base/dict.h"
#include "interp/recording.h"
#include "ops/grad_mode.h"

namespace rl::runtime {
namespace {

using passes::Source;
using Check = Source::Check;

// The plan holds the buffer too, so any write would have moved the tensor to another.
bool is_same_weight(const Tensor& a, const Tensor& b) {
  return a.storage().buffer() == b.storage().buffer() && a.offset() == b.offset() && a.dtype() == b.dtype() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

bool is_other_constant(const Source& source, const Value& value) {
  if (source.check == Check::Weight) return value.is_tensor() && value.tensor().storage().is_weight();
  return source.check == Check::Equal && (value.is_int() || value.is_float()) &&
         value.kind() == source.expected.kind();
}

const Value& part_of_mark(const Tensor& tensor, Source::Access part) {
  static const Value none;
  static const Value flags[] = {false, true};
  const ops::GradientMark* mark = ops::mark_in(tensor.gradient_record());
  if (part == Source::Access::Grad) return mark ? mark->grad : none;
  return autodiff::is_derived(mark) ? none : flags[mark && mark->requires_grad];
}

}  // namespace

Guard::Guard(const passes::Region& region) : region_(region), values_(region.sources.size()) {
  for (size_t index = 0; index < region.sources.size(); ++index) {
    const Source& source = region.sources[index];
    if (source.check == Check::Tensor || source.check == Check::Weight) tensors_.push_back(index);
    if (source.is_written) written_.push_back(index);
  }
}

inline const Value& Guard::load(const Source& source, const interp::Frame& frame) const {
  switch (source.access) {
    case Source::Access::Slot: return value(source.parent).object().slots[source.index];
    case Source::Access::Item: return value(source.parent).items()[source.index];
    case Source::Access::DictKey: return value(source.parent).dict().entries()[source.index].first;
    case Source::Access::DictValue: return value(source.parent).dict().entries()[source.index].second;
    case Source::Access::RequiresGrad:
    case Source::Access::Grad: return part_of_mark(value(source.parent).tensor(), source.access);
    case Source::Access::Register: break;
  }
  return frame[static_cast<interp::Register>(source.index)];
}

inline bool Guard::holds(const Source& source, const Value& found) const {
  switch (source.check) {
    case Check::Equal: return identical(found, source.expected);
    case Check::Weight: return found.is_tensor() && is_same_weight(found.tensor(), source.expected.tensor());
    case Check::Tensor:
      return found.is_tensor() && found.tensor().dtype() == source.dtype &&
             found.tensor().sizes().size() == source.count;
    case Check::Scalar: return found.kind() == source.kind;
    case Check::Container:
      return found.kind() == source.kind &&
             (found.is_dict() ? found.dict().size() : found.items().size()) == source.count;
    case Check::Object:
      return found.is_object() && found.object().type == source.type &&
             found.object().slots.size() == source.count;
    case Check::Same: break;
  }
  return found.identity() == value(source.count).identity();
}

bool Guard::context_holds() const {
  if (region_.grad_mode && *region_.grad_mode != ops::grad_mode()) return false;
  const interp::Recording* recording = interp::Recording::current();
  if (region_.uses_autograd != (recording != nullptr)) return false;
  if (region_.ended_call && region_.ended_call != &recording->body()) return false;
  return std::ranges::all_of(region_.distinct_sources, [&](const auto& pair) {
    return value(pair.first).identity() != value(pair.second).identity();
  });
}

bool Guard::passes(const interp::Frame& frame) {
  const Value** next = values_.data();
  for (const Source& source : region_.sources) {
    *next = &load(source, frame);
    if (!holds(source, **next++)) return false;
  }
  return context_holds();
}

std::optional<std::vector<const Source*>> Guard::changed_constants(const interp::Frame& frame) {
  std::vector<const Source*> changed;
  const Value** next = values_.data();
  for (const Source& source : region_.sources) {
    const Value& found = *(*next++ = &load(source, frame));
    if (holds(source, found)) continue;
    if (!is_other_constant(source, found)) return std::nullopt;
    changed.push_back(&source);
  }
  return changed;
}

bool Guard::writes_are_isolated() const {
  return std::ranges::all_of(written_, [&](size_t written) {
    const Tensor& target = value(written).tensor();
    const auto overlaps = [&](size_t other) {
      return other != written && may_overlap(target, value(other).tensor());
    };
    return target.storage().is_writable() && std::ranges::none_of(tensors_, overlaps);
  });
}

}  // namespace rl::runtime
