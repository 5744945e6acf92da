// Turns a user's callbacks into operators, and checks whatever they give back.
#pragma once

#include "api/handles.h"
#include "ops/custom.h"

namespace rl::api {

// custom_kernel.cpp
std::unique_ptr<ops::CustomOperator> kernel_operator(std::string_view schema, relight::ShapeRule rule,
                                                     relight::Kernel kernel);
// custom_function.cpp
std::unique_ptr<ops::CustomOperator> function_operator(std::string_view schema,
                                                       relight::OperatorFunction function);

// plugin.cpp
// Null for an empty resolver.
std::unique_ptr<ir::Fallback> make_fallback(const relight::detail::Resolver& resolver);
// An operator that does nothing yet. Throws unless a user's callbacks can take and give the schema's types.
std::unique_ptr<ops::CustomOperator> declared_operator(std::string_view schema);
// Whether the type is of that kind, or has a part that is.
bool involves(const ir::Type& type, ir::Type::Kind kind);
// Throws if the value holds an object or a capsule, which only its model can read.
relight::Value plain_argument(Value value);

// Runs a user's code, whose exceptions are faults of the call and not of Relight.
template <class Body>
decltype(auto) call_user(Body body) {
  try {
    return body();
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace rl::api
