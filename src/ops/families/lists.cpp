#include <algorithm>

#include "base/footprint.h"
#include "ops/lengths.h"
#include "ops/printing.h"
#include "ops/python_slice.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

Values& items(Args args) { return args[0].items(); }
Values::iterator position(Args args) {
  return items(args).begin() + static_cast<ptrdiff_t>(wrap_position(args.integer(1), items(args).size()));
}

Value length(Args args) { return items(args).size(); }
Value get_item(Args args) { return *position(args); }
Value copy(Args args) { return Value::list(items(args)); }
Value slice_list(Args args) { return Value::list(python_slice(items(args), args)); }

Value set_item(Args args) {
  *position(args) = args[2];
  return args[0];
}

// Before the list takes `count` more items such as `item`.
void make_room(Args args, size_t count, const Value& item) {
  reserve_items(args[0], checked_length(static_cast<int64_t>(items(args).size() + count)), item);
}

Value append(Args args) {
  make_room(args, 1, args[1]);
  items(args).push_back(args[1]);
  return args[0];
}

Value insert(Args args) {
  make_room(args, 1, args[2]);
  const int64_t size = std::ssize(items(args));
  const int64_t index = args.integer(1);
  items(args).insert(items(args).begin() + std::clamp<int64_t>(index < 0 ? index + size : index, 0, size),
                     args[2]);
  return {};
}

Value pop(Args args) {
  Value item = *position(args);
  items(args).erase(position(args));
  return item;
}

Value delete_item(Args args) {
  pop(args);
  return {};
}

Value clear(Args args) {
  items(args).clear();
  return {};
}

Value reverse(Args args) {
  std::ranges::reverse(items(args));
  return {};
}

Values joined(Args args) {
  list_room(std::ssize(items(args)) + std::ssize(args[1].items()));
  Values both = items(args);
  both.insert(both.end(), args[1].items().begin(), args[1].items().end());
  return both;
}

Value extend(Args args) {
  if (!args[1].items().empty()) make_room(args, args[1].items().size(), args[1].items()[0]);
  Values more = args[1].items();  // the two may be one list
  std::ranges::move(more, std::back_inserter(items(args)));
  return {};
}

Value add_in_place(Args args) {
  extend(args);
  return args[0];
}

Values repeated(const Values& pattern, int64_t times) {
  Values result(list_room(times, pattern.size()));
  for (size_t i = 0; i < result.size(); ++i) result[i] = pattern[i % pattern.size()];
  return result;
}

Value repeat_left(Args args) { return Value::list(repeated(items(args), args.integer(1))); }
Value repeat_right(Args args) { return Value::list(repeated(args[1].items(), args.integer(0))); }

Value repeat_in_place(Args args) {
  Values result = repeated(items(args), args.integer(1));
  if (!result.empty()) reserve_items(args[0], result.size(), result[0]);
  items(args) = std::move(result);
  return args[0];
}

Value range_list(Args args) {
  Values numbers(list_room(args.integer(0)));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = i;
  return Value::list(std::move(numbers));
}

void declare_structure(Table& table) {
  const auto declare = [&](const char* schema, Function function) {
    table.function(schema, function).symbolic();
  };
  declare("aten::len.t(t[] a) -> int", length);
  declare("aten::len.any(Any[] a) -> int", length);
  declare("aten::__getitem__.t(t[](a) list, int idx) -> t(*)", get_item);
  declare("aten::select.t(t[](a) list, int idx) -> t(*)", get_item);
  declare("aten::slice.t(t[] l, int? start=None, int? end=None, int step=1) -> t[]", slice_list);
  declare("aten::list.t(t[] l) -> t[]", copy);
  declare("aten::copy.t(t[](a) self) -> t[]", copy);
  declare("aten::Size(int[] sizes) -> int[]", copy);
  declare("aten::add.t(t[] a, t[] b) -> t[]", [](Args args) { return Value::list(joined(args)); });
  declare("aten::mul.left_t(t[] l, int n) -> t[]", repeat_left);
  declare("aten::mul.right_(int n, t[] l) -> t[]", repeat_right);
  declare("prim::rangelist(int n) -> int[]", range_list);
  declare("aten::_set_item.t(t[](a!) l, int idx, t(b -> *) el) -> t[](a!)", set_item);
  declare("aten::append.t(t[](a!) self, t(c -> *) el) -> t[](a!)", append);
  declare("aten::insert.t(t[](a!) self, int idx, t(b -> *) el) -> ()", insert);
  declare("aten::extend.t(t[](a!) self, t[] other) -> ()", extend);
  declare("aten::add_.t(t[](a!) self, t[] b) -> t[]", add_in_place);
  declare("aten::mul_.t(t[](a!) l, int n) -> t[](a!)", repeat_in_place);
  declare("aten::pop.t(t[](a!) self, int idx=-1) -> t(*)", pop);
  declare("aten::Delete.t(t[](a!) self, int idx) -> ()", delete_item);
  declare("aten::clear.t(t[](a!) self) -> ()", clear);
  declare("aten::reverse.t(t[](a!) self) -> ()", reverse);
}

auto equal_to_wanted(Args args) {
  return [args](const Value& item) { return values_equal(item, args[1]); };
}

Values::iterator find_wanted(Args args) {
  const auto found = std::ranges::find_if(items(args), equal_to_wanted(args));
  if (found == items(args).end()) fail("{} is not in the list", printed(args.concrete(1)));
  return found;
}

Value contains(Args args) { return std::ranges::any_of(items(args), equal_to_wanted(args)); }
Value count_items(Args args) { return std::ranges::count_if(items(args), equal_to_wanted(args)); }
Value index_of(Args args) { return find_wanted(args) - items(args).begin(); }
Value equal(Args args) { return values_equal(args[0], args[1]); }
Value unequal(Args args) { return !values_equal(args[0], args[1]); }

Value remove(Args args) {
  items(args).erase(find_wanted(args));
  return {};
}

// A merge sort stays within bounds even where NaNs make the order inconsistent.
Values in_order(Values values, bool descending) {
  std::stable_sort(values.begin(), values.end(), [&](const Value& a, const Value& b) {
    return descending ? value_less(b, a) : value_less(a, b);
  });
  return values;
}

Value sorted(Args args) { return Value::list(in_order(items(args), false)); }

Value sort(Args args) {
  items(args) = in_order(items(args), args.flag(1));
  return {};
}

void declare_list_searches(Table& table, std::string_view type) {
  const auto declare = [&](const char* pattern, Function function) {
    Declaration declaration = table.function(text(pattern, type), function);
    if (type != "Tensor") declaration.symbolic();
  };
  declare("aten::eq.{0}_list({0}[] a, {0}[] b) -> bool", equal);
  declare("aten::ne.{0}_list({0}[] a, {0}[] b) -> bool", unequal);
  declare("aten::count.{0}({0}[] self, {0} el) -> int", count_items);
  declare("aten::index.list_{0}({0}[] self, {0} el) -> int", index_of);
  declare("aten::remove.{0}({0}[](a!) self, {0} el) -> ()", remove);
  declare("aten::sort.{0}({0}[](a!) self, bool reverse=False) -> ()", sort);
  declare("aten::sorted.{0}({0}[](a) input) -> {0}[]", sorted);
  if (type != "Tensor" && type != "bool")
    declare("aten::__contains__.{0}_list({0}[] l, {0} item) -> bool", contains);
}

const Values& some_items(Args args) {
  if (items(args).empty()) fail("the list is empty");
  return items(args);
}

Value least(Args args) { return *std::ranges::min_element(some_items(args), value_less); }
Value greatest(Args args) { return *std::ranges::max_element(some_items(args), value_less); }
bool is_true(const Value& item) { return item.is_string() ? !item.string().empty() : is_nonzero(item); }
Value any_true(Args args) { return std::ranges::any_of(items(args), is_true); }
Value all_true(Args args) { return std::ranges::all_of(items(args), is_true); }

Value sum_ints(Args args) {
  Dim total = 0;
  for (const Value& item : items(args)) total += item.is_bool() ? item.to_int() : ir::dim_of(item);
  return ir::to_value(total);
}

Complex sum_numbers(Args args) {
  Complex total;
  for (const Value& item : items(args)) {
    total = {total.real + item.to_complex().real, total.imag + item.to_complex().imag};
  }
  return total;
}

void declare_summaries(Table& table) {
  for (const char* type : {"int", "float", "bool"}) {
    table.function(text("prim::min.self_{0}({0}[] self) -> {0}", type), least).symbolic();
    table.function(text("prim::max.self_{0}({0}[] self) -> {0}", type), greatest).symbolic();
    table.function(text("prim::min.{0}_list({0}[] l, {0}[] r) -> {0}[]", type),
                   [](Args args) { return Value::list(std::min(args[0], args[1], value_less).items()); });
    table.function(text("prim::max.{0}_list({0}[] l, {0}[] r) -> {0}[]", type),
                   [](Args args) { return Value::list(std::max(args[0], args[1], value_less).items()); });
    table.function(text("aten::any.{0}({0}[] self) -> bool", type), any_true);
    table.function(text("aten::all.{0}({0}[] self) -> bool", type), all_true);
  }
  table.function("aten::any.str(str[] self) -> bool", any_true);
  table.function("aten::sum.int(int[] self) -> int", sum_ints).symbolic();
  table.function("aten::sum.bool(bool[] self) -> int", sum_ints);
  table.function("aten::sum.float(float[] self) -> float",
                 [](Args args) -> Value { return sum_numbers(args).real; });
  table.function("aten::sum.complex(complex[] self) -> complex",
                 [](Args args) -> Value { return sum_numbers(args); });
}

}  // namespace

void declare_lists(Table& table) {
  declare_structure(table);
  for (const char* type : {"int", "float", "bool", "str", "Tensor"}) declare_list_searches(table, type);
  table.function("aten::sort.any(t[](a!) self, bool reverse=False) -> ()", sort);
  table.function("aten::sorted.any(t[](a) self) -> t[]", sorted);
  declare_summaries(table);
}

}  // namespace rl::ops
