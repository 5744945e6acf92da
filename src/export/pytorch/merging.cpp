#include "export/pytorch/instances.h"
#include "export/pytorch/layout.h"
#include "export/pytorch/literals.h"

namespace rl::pytorch {
namespace {

using Kind = Expr::Kind;

constexpr size_t kMostPositional = 3;
constexpr size_t kLeastRepeats = 3;

bool is_hole(const ExprPtr& expr) { return !expr->hint.empty(); }

// Alike modules in a row become a comprehension.
ExprPtr with_repeats(const ExprPtr& expr) {
  return replaced(expr, [](const ExprPtr& part) -> ExprPtr {
    if (!part->is(Kind::Call)) return nullptr;
    const bool is_chain = part->parts[0]->is(Kind::Global, "nn.Sequential");
    const bool is_list = part->parts[0]->is(Kind::Global, "nn.ModuleList") && part->parts.size() == 2;
    if (!is_chain && !is_list) return nullptr;
    const Exprs items = is_list ? part->parts[1]->parts : Exprs(part->parts.begin() + 1, part->parts.end());
    const auto is_first = [&](const ExprPtr& item) { return on_one_line(item) == on_one_line(items[0]); };
    if (items.size() < kLeastRepeats || !std::ranges::all_of(items, is_first)) return nullptr;
    const ExprPtr all =
        make({Kind::Comprehension,
              "",
              {with_repeats(items[0]), literal("_"), call("range", {literal_of(items.size())})}});
    return call(part->parts[0], {is_list ? all : unary("*", all)});
  });
}

Stmt as_class(const Instance& instance) {
  Stmt whole{.kind = Stmt::Kind::Class, .body = {{.kind = Stmt::Kind::Def, .body = instance.setup}}};
  whole.body.insert(whole.body.end(), instance.methods.begin(), instance.methods.end());
  return whole;
}

class Merger {
 public:
  Merger(Program& program, std::vector<Instance> instances)
      : program_(program),
        instances_(std::move(instances)),
        group_of_(instances_.size()),
        calls_(instances_.size()) {}

  Stmts run() {
    std::map<std::string, size_t> numbers;
    std::vector<std::vector<size_t>> groups;
    for (size_t i = 0; i < instances_.size(); ++i) {
      group_of_[i] = numbers.try_emplace(likeness(instances_[i]), numbers.size()).first->second;
      groups.resize(numbers.size());
      groups[group_of_[i]].push_back(i);
    }
    Stmts classes;
    for (const std::vector<size_t>& group : groups) classes.push_back(merge(group));
    return classes;
  }

  ExprPtr call_of(const ExprPtr& expr) const {
    return expr->is(Kind::Instance) ? calls_[expr->index] : nullptr;
  }

 private:
  // Equal for instances that differ only in their holes, and in the names of their variables.
  std::string likeness(const Instance& instance) const {
    std::string key = instance.type->short_name() + static_cast<char>(program_.members(*instance.type).base);
    Stmt whole = as_class(instance);
    replace_in(whole, [&](const ExprPtr& expr) {
      if (expr->is(Kind::Instance)) return global(std::to_string(group_of_[expr->index]));
      return is_hole(expr) ? literal("") : nullptr;
    });
    for (const Stmt& method : whole.body) key += fingerprint_without_names(method);
    return key;
  }

  // For each hole, what each of the instances has there.
  std::vector<Exprs> columns_of(const std::vector<size_t>& group) const {
    std::vector<Exprs> columns;
    for (const size_t member : group) {
      size_t count = 0;
      Stmt whole = expanded(member);
      replace_in(whole, [&](const ExprPtr& expr) -> ExprPtr {
        if (!is_hole(expr)) return nullptr;
        columns.resize(std::max(columns.size(), count + 1));
        return columns[count++].emplace_back(expr);
      });
    }
    return columns;
  }

  Stmt expanded(size_t member) const {
    Stmt whole = as_class(instances_[member]);
    replace_in(whole, [&](const ExprPtr& expr) { return call_of(expr); });
    return whole;
  }

  // The columns that vary, by their text, become the constructor's parameters.
  struct Parameters {
    // Empty if all the instances agree.
    std::string name_for(const Exprs& column) {
      std::vector<std::string> texts;
      for (const ExprPtr& value : column) texts.push_back(on_one_line(value));
      if (std::ranges::count(texts, texts[0]) == std::ssize(texts)) return "";
      const auto [entry, is_new] = by_values.try_emplace(texts);
      if (is_new) in_order.emplace_back(entry->second = names.claim(column[0]->hint), column);
      return entry->second;
    }

    NameSet names;
    std::map<std::vector<std::string>, std::string> by_values;
    std::vector<std::pair<std::string, Exprs>> in_order;
  };

  // Methods find their numbers in attributes, whose names must be free in every instance's class.
  void fill_holes(Stmt& whole, const std::vector<size_t>& group, Parameters& parameters) {
    const std::vector<Exprs> columns = columns_of(group);
    std::map<std::string, std::string> attributes;
    Stmts assignments;
    size_t count = 0;
    for (Stmt& method : whole.body) {
      replace_in(method, [&](const ExprPtr& expr) {
        if (!is_hole(expr)) return ExprPtr();
        const std::string name = parameters.name_for(columns[count++]);
        if (name.empty() || &method == &whole.body[0]) return name.empty() ? expr : named(name);
        const auto [entry, is_new] = attributes.try_emplace(name);
        if (is_new) entry->second = program_.members(*instances_[group[0]].type).add(name);
        if (is_new) assignments.push_back(assignment(attribute(global("self"), entry->second), named(name)));
        return attribute(global("self"), entry->second);
      });
    }
    whole.body[0].body.insert(whole.body[0].body.end(), assignments.begin(), assignments.end());
  }

  Stmt merge(const std::vector<size_t>& group) {
    constexpr const char* kBases[] = {"nn.Module", "nn.Sequential", "nn.ModuleList", "nn.ModuleDict"};
    const ir::ClassType& type = *instances_[group[0]].type;
    const std::string name = program_.globals.claim(type.short_name(), is_barred_at_top);
    Stmt whole = expanded(group[0]);
    Parameters parameters{.names = program_.globals};
    fill_holes(whole, group, parameters);
    Exprs signature = {global("self")};
    for (const auto& [parameter, column] : parameters.in_order) signature.push_back(named(parameter));
    for (ExprPtr& parameter : signature)
      parameter = make({Kind::Parameter, "", {parameter, nullptr, nullptr}});
    for (size_t i = 0; i < group.size(); ++i) {
      Exprs given;
      for (const auto& [parameter, column] : parameters.in_order) {
        given.push_back(parameters.in_order.size() > kMostPositional ? keyword(parameter, column[i])
                                                                     : column[i]);
      }
      calls_[group[i]] = call(name, std::move(given));
    }
    Stmt& setup = whole.body[0];
    setup.value = call(literal("__init__"), std::move(signature));
    for (Stmt& stmt : setup.body) stmt.value = with_repeats(stmt.value);
    if (setup.body.size() == 1 && setup.body[0].value->parts.size() == 1)
      whole.body.erase(whole.body.begin());
    whole.value = call(literal(name), {global(kBases[static_cast<int>(program_.members(type).base)])});
    return whole;
  }

  Program& program_;
  std::vector<Instance> instances_;
  std::vector<size_t> group_of_;
  Exprs calls_;
};

}  // namespace

Stmts merge_classes(Program& program, std::vector<Instance> instances, ExprPtr& root) {
  Merger merger(program, std::move(instances));
  Stmts classes = merger.run();
  root = with_repeats(replaced(root, [&](const ExprPtr& expr) { return merger.call_of(expr); }));
  return classes;
}

}  // namespace rl::pytorch
