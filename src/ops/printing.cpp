#include "ops/printing.h"

#include <cmath>
#include <span>

#include "base/convert.h"
#include "base/descent.h"
#include "base/dict.h"
#include "base/error.h"
#include "ir/unit.h"
#include "ops/lengths.h"

namespace rl::ops {
namespace {

constexpr int64_t kLineWidth = 80;
constexpr size_t kWidestCell = 13;
constexpr int kMaxDepth = 200;

// How all of a tensor's elements are shown, so that they line up.
struct Column {
  const char* pattern;
  int64_t width;
  double scale = 1;

  std::string cell(double value) const { return text(pattern, value / scale, width); }
};

int64_t digits_before_point(double magnitude) {
  return magnitude == 0 ? 1 : static_cast<int64_t>(std::floor(std::log10(magnitude))) + 1;
}

Column choose_column(std::span<const double> values) {
  bool whole = true;
  double least = INFINITY;
  double most = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    whole &= value == std::ceil(value);
    least = std::min(least, std::fabs(value));
    most = std::max(most, std::fabs(value));
  }
  const int64_t low = digits_before_point(std::min(least, most));
  const int64_t high = digits_before_point(most);
  if (whole) return high > 9 ? Column{"{:>{}.4e}", 11} : Column{"{:>{}g}", high + 1};
  if (high - low > 4) return {"{:>{}.4e}", high > 99 || low < -99 ? 12 : 11};
  if (high > 5 || high < 0) return {"{:>{}.4f}", 7, std::pow(10.0, static_cast<double>(high - 1))};
  return {"{:>{}.4f}", high == 0 ? 7 : high + 6};
}

std::string printed_matrix(std::span<const double> values, int64_t columns, const std::string& indent) {
  Budget::check();
  const Column column = choose_column(values);
  const int64_t per_line = (kLineWidth - std::ssize(indent)) / (column.width + 1);
  std::string lines;
  for (int64_t first = 0; first < columns; first += per_line) {
    const int64_t count = std::min(per_line, columns - first);
    if (first > 0) lines += "\n";
    if (per_line < columns) lines += text("Columns {} to {}", first + 1, first + count) + indent + "\n";
    if (column.scale != 1) lines += text("{}{} *\n", indent, column.scale);
    for (int64_t start = first; start < std::ssize(values); start += columns) {
      lines += indent + join(values.subspan(start, count), " ", [&](double x) { return column.cell(x); });
      lines += "\n";
    }
  }
  return lines;
}

// "(1,2,.,.)"
std::string matrix_label(const Sizes& sizes, int64_t number) {
  std::string label = ".,.)";
  for (size_t axis = sizes.size() - 2; axis-- > 0; number /= sizes[axis]) {
    label.insert(0, text("{},", number % sizes[axis] + 1));
  }
  return "(" + label;
}

std::string printed_elements(const Tensor& tensor) {
  string_room(tensor.numel(), kWidestCell);
  const Tensor doubles = converted(tensor, DType::Float64);
  const std::span<const double> values(doubles.data<double>(), doubles.numel());
  if (tensor.rank() == 0) return text("{}\n", values[0]);
  if (tensor.rank() <= 2) return printed_matrix(values, tensor.rank() == 2 ? tensor.size(1) : 1, "");
  const int64_t area = tensor.size(-1) * tensor.size(-2);
  std::string lines;
  for (int64_t number = 0; number * area < tensor.numel(); ++number) {
    lines += text("{}{} = \n", number ? "\n" : "", matrix_label(tensor.sizes(), number));
    lines += printed_matrix(values.subspan(number * area, area), tensor.size(-1), " ");
  }
  return lines;
}

std::string printed_tensor(const Tensor& tensor) {
  const std::string sizes = join(tensor.sizes(), ",", [](int64_t size) { return std::to_string(size); });
  return text("{}[ CPU{}Type{{{}}} ]", tensor.numel() ? printed_elements(tensor) : "",
              legacy_name(tensor.dtype()), sizes);
}

std::string printed_float(double value) {
  const bool is_whole = std::fabs(value) < 1e10 && value == std::trunc(value);
  return is_whole ? text("{:.0f}.", value) : text("{:.17g}", value);
}

std::string printed_complex(Complex value) {
  return printed_float(value.real) + (value.imag >= 0 ? "+" : "-") + printed_float(std::fabs(value.imag)) +
         "j";
}

std::string printed_at(const Value& value, int depth) {
  if (depth > kMaxDepth) fail("a value is nested too deeply to print; the limit is {} levels", kMaxDepth);
  const Descent descent(value);
  size_t length = 0;
  const auto item = [&](const Value& inner) {
    std::string part = printed_at(inner, depth + 1);
    length = string_room(static_cast<int64_t>(length + part.size() + 2));
    return part;
  };
  const auto entry = [&](const Dict::Entry& pair) { return item(pair.first) + ": " + item(pair.second); };
  using enum Value::Kind;
  switch (value.kind()) {
    case None: return "None";
    case Bool: return value.to_bool() ? "True" : "False";
    case Int: return std::to_string(value.to_int());
    case Float: return printed_float(value.to_float());
    case Complex: return printed_complex(value.to_complex());
    case Device: return std::string(value.device_name());
    case String: return value.string();
    case Tensor: return printed_tensor(value.tensor());
    case List: return text("[{}]", join(value.items(), ", ", item));
    case Tuple: return text("({}{})", join(value.items(), ", ", item), value.items().size() == 1 ? "," : "");
    case Dict: return text("{{{}}}", join(value.dict().entries(), ", ", entry));
    case Capsule: return value.capsule<rl::Capsule>()->describe();
    case Object: break;
  }
  const ir::ClassType& type = ir::class_of(value.object());
  if (type.flavor != ir::ClassType::Flavor::Enum) return text("<{} object>", type.name());
  return text("Enum<{}.{}>", type.name(), item(value.object().slots.at(0)));
}

}  // namespace

std::string printed(const Value& value) { return printed_at(value, 0); }

}  // namespace rl::ops
