#include "arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "literal.h"
#include "npy.h"
#include "relight/gradients.h"

namespace relight::cli {
namespace {

struct RandomType {
  std::string_view name;
  DType dtype;
  bool integral;
};

constexpr RandomType kRandomTypes[] = {
    {"f32", DType::Float32, false},   {"f64", DType::Float64, false}, {"f16", DType::Float16, false},
    {"bf16", DType::BFloat16, false}, {"i64", DType::Int64, true},    {"i32", DType::Int32, true},
    {"i16", DType::Int16, true},      {"i8", DType::Int8, true},      {"u8", DType::UInt8, true},
    {"bool", DType::Bool, true},
};

const RandomType* random_type_of(std::string_view word) {
  const size_t bracket = word.find('[');
  const RandomType* type = std::ranges::find(kRandomTypes, word.substr(0, bracket), &RandomType::name);
  return bracket != std::string_view::npos && type != std::end(kRandomTypes) ? type : nullptr;
}

std::vector<int64_t> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  for (const Value& size : parse_literal(text, [](std::string_view) { return Value(); }).items()) {
    if (size.kind() != Value::Kind::Int || size.to_int() < 0) {
      throw SyntaxError(fmt::format("a shape must list whole numbers, got {}", text));
    }
    shape.push_back(size.to_int());
  }
  return shape;
}

// ":LOW..HIGH", without HIGH itself.
template <class Number>
std::pair<Number, Number> parse_range(std::string_view text,
                                      std::optional<Number> (*parse)(std::string_view)) {
  const size_t dots = text.find("..");
  if (text.starts_with(':') && dots != std::string_view::npos) {
    const std::optional<Number> low = parse(text.substr(1, dots - 1));
    const std::optional<Number> high = parse(text.substr(dots + 2));
    if (low && high && *low < *high &&
        std::isfinite(static_cast<double>(*high) - static_cast<double>(*low))) {
      return {*low, *high};
    }
  }
  throw SyntaxError(fmt::format("expected a range of the tensor's type, such as :0..10, got {}", text));
}

class WordMeanings {
 public:
  explicit WordMeanings(uint64_t seed) : generator_(seed) {}

  Value operator()(std::string_view word) {
    constexpr std::string_view kGrad = "+grad";
    if (word.ends_with(kGrad)) {
      const Value value = (*this)(word.substr(0, word.size() - kGrad.size()));
      return value.kind() == Value::Kind::Tensor ? Value(requires_grad(value.to_tensor()))
                                                 : std::string(word);
    }
    if (word.ends_with(".npy")) return read_npy(word);
    const RandomType* type = random_type_of(word);
    if (!type) return std::string(word);
    const size_t start = type->name.size();
    const size_t end = std::min(word.find(']'), word.size() - 1) + 1;
    const std::vector<int64_t> shape = parse_shape(word.substr(start, end - start));
    const std::string_view range = word.substr(end);
    // 0 and 1 are valid as tokens, indices and masks alike.
    const Tensor drawn = type->integral ? random_ints(shape, range.empty() ? ":0..2" : range)
                                        : random_floats(shape, range.empty() ? ":-1..1" : range);
    return drawn.copy(type->dtype);
  }

 private:
  // The standard's distributions differ between libraries; its generators do not.
  Tensor random_ints(const std::vector<int64_t>& shape, std::string_view range) {
    const auto [low, high] = parse_range(range, parse_int);
    const auto first = static_cast<uint64_t>(low);
    const uint64_t width = static_cast<uint64_t>(high) - first;
    const Tensor tensor = Tensor::zeros(DType::Int64, shape);
    std::generate_n(tensor.mutable_data<int64_t>(), tensor.numel(),
                    [&] { return static_cast<int64_t>(first + generator_() % width); });
    return tensor;
  }

  Tensor random_floats(const std::vector<int64_t>& shape, std::string_view range) {
    const std::pair<double, double> ends = parse_range(range, parse_float);
    const double step = (ends.second - ends.first) * 0x1p-53;
    const Tensor tensor = Tensor::zeros(DType::Float64, shape);
    std::generate_n(tensor.mutable_data<double>(), tensor.numel(),
                    [&] { return ends.first + static_cast<double>(generator_() >> 11) * step; });
    return tensor;
  }

  std::mt19937_64 generator_;
};

Value parse_argument(const std::string& word, const WordReader& read_word, const std::string& name) {
  try {
    const bool structured = word.find_first_of("[({\"'") == 0;
    return structured ? parse_literal(word, read_word) : parse_word(word, read_word);
  } catch (const SyntaxError& error) {
    throw SyntaxError(fmt::format("{}\n  in argument {}: {}", error.what(), name, word));
  }
}

}  // namespace

std::vector<Value> parse_arguments(const std::vector<std::string>& words, uint64_t seed) {
  const WordReader read_word = WordMeanings(seed);
  std::vector<Value> arguments;
  arguments.reserve(words.size());
  for (const std::string& word : words)
    arguments.push_back(parse_argument(word, read_word, std::to_string(arguments.size() + 1)));
  return arguments;
}

std::vector<Keyword> parse_keywords(const std::vector<std::string>& words, uint64_t seed) {
  // Another seed, so that a random tensor does not repeat the first positional one.
  const WordReader read_word = WordMeanings(~seed);
  std::vector<Keyword> keywords;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw SyntaxError("--keyword takes NAME=VALUE, got " + word);
    const std::string name = word.substr(0, equals);
    keywords.push_back({name, parse_argument(word.substr(equals + 1), read_word, name)});
  }
  return keywords;
}

}  // namespace relight::cli
