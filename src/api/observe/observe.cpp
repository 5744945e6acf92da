#include "relight/detail/observe.h"

#include <ostream>

#include "api/arguments.h"
#include "api/copies.h"
#include "base/atomic_file.h"
#include "base/escape.h"
#include "inspect/compare.h"
#include "inspect/profile.h"
#include "inspect/whole_layers.h"
#include "relight/tap.h"

namespace rl::api {
namespace {

const Receiver& receiver_of(const relight::Method& method) { return *Access::owner_of_view(method); }

// The caller holds the receiver's lock.
inspect::BoundMethod bound(const relight::Method& method, runtime::Session* session = nullptr) {
  const Receiver& receiver = receiver_of(method);
  return {session ? *session : *receiver.model->session,
          require_method(*receiver.model->unit, receiver.type(), method.name()), receiver.object,
          receiver.path};
}

std::unique_ptr<runtime::Session> other_tier(const runtime::Session& session) {
  runtime::Options options = session.options();
  options.optimize = !options.optimize;
  return session.clone(options);
}

}  // namespace
}  // namespace rl::api

namespace relight {

using rl::api::Arguments;
using rl::api::bound;
using rl::api::guarded;
using rl::api::receiver_of;

struct Tap::State {
  rl::api::Owner owner;  // outlives the rest
  const rl::ir::Schema& schema;
  rl::inspect::TappedMethod method;
};

Tap::Tap(const Method& method, const std::vector<std::string>& patterns,
         const std::optional<std::string>& until) {
  guarded([&] {
    const auto lock = receiver_of(method).lock();
    const rl::inspect::BoundMethod target = bound(method);
    state_ = std::make_shared<const State>(
        State{detail::Access::owner_of_view(method), target.method.schema(), {target, patterns, until}});
  });
}

Tapped Tap::operator()(Span<Value> arguments, Span<Keyword> keywords) const {
  return guarded([&] {
    const rl::api::Owner& owner = state_->owner;
    const auto lock = owner->lock();
    const rl::inspect::Tapped tapped =
        state_->method.call(Arguments(*owner, state_->schema, arguments, keywords).values());
    const auto published = [&](const rl::Value& value, const rl::ir::TypePtr& type) {
      return rl::api::publish(rl::api::detached(value, owner->model->session->root()), owner, type.get());
    };
    Tapped result{published(tapped.result, tapped.result_type)};
    for (const rl::inspect::ModuleOutput& output : tapped.outputs)
      result.outputs.emplace_back(output.path, published(output.value, output.type));
    return result;
  });
}

namespace detail {

ProfileReport profile(const Method& method, Span<Value> arguments, Span<Keyword> keywords, double seconds) {
  return guarded([&] {
    if (!(seconds >= 0 && seconds <= 86400)) rl::fail("seconds must be from 0 to 86400, got {}", seconds);
    const auto lock = receiver_of(method).lock();
    const rl::inspect::BoundMethod target = bound(method);
    const Arguments given(receiver_of(method), target.method.schema(), arguments, keywords);
    const auto entry = rl::inspect::entry_by_module(target.session, target.method, target.path);
    const rl::runtime::Trace trace = rl::runtime::trace_call(target.session, *entry, given.values(), seconds);
    const auto found = rl::inspect::make_profile(trace, target.session.inlined_graph(*entry), target.path);
    return ProfileReport{profile_text(found, false), profile_text(found, true), profile_json(found),
                         chrome_trace(found)};
  });
}

void save_trace(const Method& method, std::string_view trace, const std::filesystem::path& path) {
  guarded([&] {
    rl::AtomicFiles files(receiver_of(method).model->files);
    files.create(path) << trace;
    files.commit();
  });
}

ComparisonReport compare(const Method& first, const Method* second, Span<Value> arguments,
                         Span<Keyword> keywords, const Tolerances& tolerances) {
  return guarded([&] {
    const Method& other = second ? *second : first;
    const std::scoped_lock lock(receiver_of(first).model->mutex, receiver_of(other).model->mutex);
    const auto twin = second ? nullptr : rl::api::other_tier(*receiver_of(first).model->session);
    const bool twin_leads = twin && twin->options().optimize;
    const rl::inspect::BoundMethod a = bound(first, twin_leads ? twin.get() : nullptr);
    const rl::inspect::BoundMethod b = bound(other, twin_leads ? nullptr : twin.get());
    const Arguments for_a(receiver_of(first), a.method.schema(), arguments, keywords);
    const Arguments for_b(receiver_of(other), b.method.schema(), arguments, keywords);
    const auto found =
        rl::inspect::compare({a, for_a.values()}, {b, for_b.values()}, {tolerances.rtol, tolerances.atol});
    return ComparisonReport{found.first.has_value(), comparison_text(found), comparison_json(found)};
  });
}

std::string printable(std::string_view text) { return rl::escape(text); }

}  // namespace detail
}  // namespace relight
