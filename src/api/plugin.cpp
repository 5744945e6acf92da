// The ways to supply an operator: registration, a shared library, and a model's fallback.
#include <set>
#include <unordered_map>

#include "api/c/operators.h"
#include "api/copies.h"
#include "api/custom_operator.h"
#include "base/system_library.h"

namespace rl::api {
namespace {

using Kind = ir::Type::Kind;

void check_type(const ir::Parameter& part, std::string_view schema) {
  if (involves(*part.type, Kind::Variable)) fail("unknown type {} in the schema {}", *part.type, schema);
  // A kernel gets copies of containers.
  if (part.written && (!involves(*part.type, Kind::Tensor) || involves(*part.type, Kind::Dict))) {
    fail("only tensors can be written, not {} in the schema {}", *part.type, schema);
  }
}

void register_custom(std::unique_ptr<ops::CustomOperator> op) {
  if (op->name.starts_with("prim::") || op->name.starts_with("relight::")) {
    fail("{} is in a namespace that Relight keeps for itself", op->name);
  }
  ops::add_custom(std::move(op));
}

class Fallback final : public ir::Fallback {
 public:
  explicit Fallback(relight::detail::Resolver resolver) : resolver_(std::move(resolver)) {}

  std::span<const ir::Schema* const> overloads(Symbol kind) override {
    if (const auto found = overloads_.find(kind); found != overloads_.end()) return found->second;
    std::vector<const ir::Schema*> schemas;
    for (auto& overload : call_user([&] { return resolver_(to_string(kind)); })) {
      try {
        schemas.push_back(&add(kind, std::move(overload)));
      } catch (const Error&) {
        continue;  // it has types that no model of ours can hold, so a call of it stays unsupported
      }
    }
    return overloads_[kind] = std::move(schemas);
  }

  std::vector<std::string> used() const {
    const std::lock_guard lock(used_mutex_);
    return {used_.begin(), used_.end()};
  }

 private:
  const ir::Schema& add(Symbol kind, relight::detail::Overload overload) {
    auto noting = [this, kind, function = std::move(overload.function)](auto arguments) {
      note(kind);
      return function(arguments);
    };
    return *operators_.emplace_back(function_operator(overload.schema, std::move(noting)));
  }

  void note(Symbol kind) {
    const std::lock_guard lock(used_mutex_);
    used_.insert(kind.str());
  }

  relight::detail::Resolver resolver_;
  std::vector<std::unique_ptr<ops::CustomOperator>> operators_;
  std::unordered_map<Symbol, std::vector<const ir::Schema*>> overloads_;
  mutable std::mutex used_mutex_;
  std::set<std::string_view> used_;
};

}  // namespace

std::unique_ptr<ir::Fallback> make_fallback(const relight::detail::Resolver& resolver) {
  return resolver ? std::make_unique<Fallback>(resolver) : nullptr;
}

bool involves(const ir::Type& type, Kind kind) {
  const auto in_part = [&](const ir::TypePtr& part) { return involves(*part, kind); };
  return type.is(kind) || std::ranges::any_of(type.elements(), in_part);
}

std::unique_ptr<ops::CustomOperator> declared_operator(std::string_view schema) {
  auto op = std::make_unique<ops::CustomOperator>();
  static_cast<ir::Schema&>(*op) = ir::parse_schema(schema);
  op->kind = Symbol(op->name);
  const size_t separator = op->name.find("::");
  if (separator == 0 || separator == std::string::npos || op->kind.unqualified().empty()) {
    fail("an operator's name must be like myops::scale, got '{}'", op->name);
  }
  if (op->variadic) fail("every parameter must be listed, without '...', in the schema {}", schema);
  for (const ir::Parameter& parameter : op->parameters) check_type(parameter, schema);
  for (const ir::Parameter& result : op->results) check_type(result, schema);
  return op;
}

relight::Value plain_argument(Value value) {
  for_each_leaf(value, [](const Value& leaf) {
    if (leaf.is_object()) fail("an operator from outside Relight cannot take an object");
    if (const auto* capsule = leaf.capsule<Capsule>()) {
      fail("an operator from outside Relight cannot take a {}", capsule->describe());
    }
  });
  return publish(std::move(value), nullptr);
}

}  // namespace rl::api

namespace relight {

using rl::api::guarded;

void register_operator(std::string_view schema, ShapeRule rule, Kernel kernel) {
  if (!rule || !kernel) throw Error(rl::text("the shape rule or the kernel is empty for {}", schema));
  guarded([&] { rl::api::register_custom(rl::api::kernel_operator(schema, rule, kernel)); });
}

void register_operator(std::string_view schema, OperatorFunction function) {
  if (!function) throw Error(rl::text("the function is empty for {}", schema));
  guarded([&] { rl::api::register_custom(rl::api::function_operator(schema, function)); });
}

void load_plugin(const std::filesystem::path& path) {
  static std::recursive_mutex mutex;  // a plugin may load another
  static std::set<rl::system::EntryPoint> called;
  guarded([&] {
    const std::lock_guard lock(mutex);
    try {
      const auto entry_point = rl::system::load_entry_point(path, "relight_register_operators");
      if (called.contains(entry_point)) return;
      rl::api::c::enter_plugin(entry_point);
      called.insert(entry_point);
    } catch (const std::exception& error) {
      rl::fail("{}\n  in the plugin {}", error.what(), path.string());
    }
  });
}

std::vector<std::string> detail::fallback_operators(const Module& model) {
  const auto* fallback = static_cast<rl::api::Fallback*>(Access::owner(model)->model->unit->fallback.get());
  return fallback ? fallback->used() : std::vector<std::string>();
}

}  // namespace relight
