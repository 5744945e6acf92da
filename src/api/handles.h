// What lies behind the public handles.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <new>

#include "base/error.h"
#include "relight/relight.h"
#include "runtime/session.h"

namespace rl::api {

using ExtraFiles = std::map<std::string, std::string>;

struct Provenance;

// A session and the lock that lets threads take turns in it.
struct Model {
  std::shared_ptr<ir::Unit> unit;
  std::shared_ptr<const ExtraFiles> extra_files;
  // What it was read from, which no export may overwrite.
  std::vector<std::filesystem::path> files;
  std::shared_ptr<Provenance> provenance;  // null if it cannot be made again
  runtime::Options options;
  std::unique_ptr<runtime::Session> session;
  std::recursive_timed_mutex mutex;
};

// Takes the model's lock. The thread's limits hold while it waits.
std::unique_lock<std::recursive_timed_mutex> take_turn(Model& model);

// A method, and what its first call looks up. The model's lock guards it.
struct Callee {
  const ir::Function* function = nullptr;
  const ir::Schema* schema = nullptr;
  runtime::Entry* entry = nullptr;
};

using Receiver = relight::detail::Receiver;
using Owner = std::shared_ptr<Receiver>;

// The contents of a public value. Only containers and objects have an owner.
struct Held {
  Owner owner;  // keeps alive the classes that `value` and `type` point to
  Value value;
  const ir::Type* type = nullptr;  // as declared, for the names in named tuples
};

// Rethrows the current exception as a relight::Error.
[[noreturn]] void rethrow_public();

// Every public function that can fail runs inside this.
template <class Body>
decltype(auto) guarded(Body body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_public();
  }
}

relight::Value publish(Value value, const Owner& owner, const ir::Type* type = nullptr);

// The handle for an object in one of `parent`'s fields.
Owner child_of(const Receiver& parent, std::string_view field, Value object);

// Throws, listing the methods that there are, if the class lacks this one.
const ir::Function& require_method(ir::Unit& unit, const ir::ClassType& type, std::string_view name);

}  // namespace rl::api

namespace relight::detail {

struct Receiver {
  std::shared_ptr<rl::api::Model> model;
  rl::Value object;
  std::string path;
  rl::api::Callee forward;
  rl::api::Callee with_hooks;

  const rl::ir::ClassType& type() const { return rl::ir::class_of(object.object()); }
  [[nodiscard]] auto lock() const { return rl::api::take_turn(*model); }
};

struct Binding : rl::api::Callee {};

struct Access {
  static_assert(sizeof(rl::Tensor) <= sizeof(Tensor) && sizeof(rl::api::Held) <= sizeof(Value));

  static const rl::Tensor& open(const Tensor& tensor) {
    return *std::launder(reinterpret_cast<const rl::Tensor*>(tensor.contents_));
  }
  static rl::Tensor& open(Tensor& tensor) { return const_cast<rl::Tensor&>(open(std::as_const(tensor))); }
  static const rl::api::Held& open(const Value& value) {
    return *std::launder(reinterpret_cast<const rl::api::Held*>(value.contents_));
  }
  static rl::api::Held& open(Value& value) { return const_cast<rl::api::Held&>(open(std::as_const(value))); }

  static Tensor tensor(rl::Tensor contents) {
    Tensor tensor;
    new (tensor.contents_) rl::Tensor(std::move(contents));
    return tensor;
  }

  static const rl::api::Owner& owner(const Object& object) { return object.receiver_; }
  static Object object(rl::api::Owner receiver) {
    Object object;
    object.receiver_ = std::move(receiver);
    return object;
  }

  template <class Handle>
  static const rl::api::Owner& owner_of_view(const Handle& handle) {
    return static_cast<const View&>(handle).owner_;
  }
  // `target` must live as long as the owner's model.
  template <class Handle>
  static Handle view(const rl::api::Owner& owner, const void* target) {
    Handle handle;
    static_cast<View&>(handle).owner_ = owner;
    static_cast<View&>(handle).target_ = target;
    return handle;
  }

  static Method method(const rl::api::Owner& owner, const rl::ir::Function& function) {
    auto method = view<Method>(owner, &function);
    method.binding_ = std::make_shared<Binding>();
    method.binding_->function = &function;
    return method;
  }
};

}  // namespace relight::detail

namespace rl::api {
using Access = relight::detail::Access;
}  // namespace rl::api
