#include "ir/unit.h"

#include "base/error.h"
#include "base/limits.h"

namespace rl::ir {
namespace {

template <class T>
T* find_in(const std::map<std::string, std::unique_ptr<T>>& table, const std::string& name) {
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second.get();
}

template <class T>
T& add_to(std::map<std::string, std::unique_ptr<T>>& table, const std::string& name,
          std::unique_ptr<T> item) {
  const auto [entry, is_new] = table.try_emplace(name, std::move(item));
  if (!is_new) fail("{} is defined twice", name);
  return *entry->second;
}

}  // namespace

Function::Function(Unit& unit, Schema schema, Lower lower)
    : Function(
          unit, schema.name, [schema] { return schema; },
          [lower = std::move(lower)](const Schema&, Graph& graph) { lower(graph); }) {}

Function::Function(Unit& unit, std::string name, Declare declare,
                   std::function<void(const Schema&, Graph&)> lower)
    : unit_(unit), name_(std::move(name)), declare_(std::move(declare)), lower_(std::move(lower)) {}

void Function::without_recursion(FunctionRef<void()> step) const {
  if (busy_) fail("{} calls itself, which TorchScript does not allow", name_);
  busy_ = true;
  try {
    step();
  } catch (...) {
    busy_ = false;
    throw;
  }
  busy_ = false;
}

void Function::declare() const {
  if (schema_) return;
  without_recursion([&] { schema_ = declare_(); });
  if (schema_->results.empty()) schema_->results.emplace_back();
}

const Schema& Function::schema() const {
  const std::lock_guard lock(unit_.mutex());
  declare();
  if (!schema_->results[0].type) graph();
  return *schema_;
}

const Graph& Function::graph() const {
  const std::lock_guard lock(unit_.mutex());
  if (graph_) return *graph_;
  declare();
  auto graph = std::make_unique<Graph>();
  without_recursion([&] { lower_(*schema_, *graph); });
  RL_ASSERT(graph->body().outputs.size() == 1);
  if (!schema_->results[0].type) schema_->results[0].type = graph->body().outputs[0]->type;
  graph_ = std::move(graph);
  return *graph_;
}

std::string ClassType::short_name() const { return name_.substr(name_.rfind('.') + 1); }

size_t ClassType::add_field(Field field) {
  if (!slots_.try_emplace(field.name, fields_.size()).second) {
    fail("{} declares the attribute '{}' twice", short_name(), field.name);
  }
  fields_.push_back(std::move(field));
  return fields_.size() - 1;
}

std::optional<size_t> ClassType::find_field(std::string_view name) const {
  const auto found = slots_.find(name);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

Function& ClassType::add_method(std::unique_ptr<Function> method) {
  if (methods_.size() == limits::kClassMethods)
    fail("{} has more than {} methods", short_name(), limits::kClassMethods);
  if (find_method(method->name())) fail("{} already has a method '{}'", short_name(), method->name());
  return *methods_.emplace_back(std::move(method));
}

const Function* ClassType::find_method(std::string_view name) const {
  const auto found =
      std::ranges::find_if(methods_, [&](const auto& method) { return method->name() == name; });
  return found == methods_.end() ? nullptr : found->get();
}

ClassType& Unit::add_class(const std::string& qualified_name, ClassType::Flavor flavor) {
  const std::lock_guard lock(mutex_);
  return add_to(classes_, qualified_name, std::make_unique<ClassType>(qualified_name, flavor));
}

Function& Unit::add_function(const std::string& qualified_name, std::unique_ptr<Function> function) {
  const std::lock_guard lock(mutex_);
  return add_to(functions_, qualified_name, std::move(function));
}

void Unit::remove_class(const std::string& qualified_name) {
  const std::lock_guard lock(mutex_);
  classes_.erase(qualified_name);
}

ClassType* Unit::find_class(const std::string& qualified_name) {
  const std::lock_guard lock(mutex_);
  if (importer_ && !classes_.contains(qualified_name)) importer_(*this, qualified_name);
  return find_in(classes_, qualified_name);
}

const Function* Unit::find_function(const std::string& qualified_name) {
  const std::lock_guard lock(mutex_);
  if (importer_ && !functions_.contains(qualified_name)) importer_(*this, qualified_name);
  return find_in(functions_, qualified_name);
}

std::string strip_mangling(std::string_view qualified_name) {
  constexpr std::string_view kPrefix = "___torch_mangle_";
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= qualified_name.size();) {
    const size_t end = std::min(qualified_name.find('.', start), qualified_name.size());
    const std::string_view part = qualified_name.substr(start, end - start);
    const bool is_mangling = part.starts_with(kPrefix) && part.size() > kPrefix.size() &&
                             part.find_first_not_of("0123456789", kPrefix.size()) == std::string_view::npos;
    if (!is_mangling) parts.push_back(part);
    start = end + 1;
  }
  return join(parts, ".", std::identity());
}

}  // namespace rl::ir
