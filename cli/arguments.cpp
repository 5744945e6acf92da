#include "arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "input_files.h"
#include "input_sets.h"
#include "literal.h"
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
    if (const std::string_view plain = without_grad(word); plain != word) {
      const Value value = (*this)(plain);
      return value.kind() == Value::Kind::Tensor ? Value(requires_grad(value.to_tensor()))
                                                 : std::string(word);
    }
    if (const std::optional<InputFile> file = InputFile::named_by(word)) return file->read();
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

Value parse_whole(const std::string& word, const WordReader& read_word) {
  return is_structured(word) ? parse_literal(word, read_word) : parse_word(word, read_word);
}

Value parse_argument(const std::string& word, const WordReader& read_word, const std::string& name) {
  try {
    if (names_many(word)) throw SyntaxError("only `relight run` takes a folder or a pattern");
    return parse_whole(word, read_word);
  } catch (const SyntaxError& error) {
    throw SyntaxError(fmt::format("{}\n  in argument {}: {}", error.what(), name, word));
  }
}

bool depends_on_parameters(const std::string& word) {
  return !is_structured(word) && !word.ends_with(".npy") && InputFile::named_by(word);
}

}  // namespace

detail::CallArguments parse_arguments(const Call& call, const Method* method) {
  std::optional<Method> loaded;
  const auto callee = [&]() -> const Method& {
    if (!method) method = &loaded.emplace(load_method(call));
    return *method;
  };
  detail::CallArguments arguments;
  const WordReader read_positional = WordMeanings(call.seed);
  size_t number = 0;
  for (const std::string& word : call.arguments) {
    const Value value = parse_argument(word, read_positional, std::to_string(++number));
    if (depends_on_parameters(word)) {
      detail::add_contents(callee(), value, arguments);
    } else {
      arguments.positional.push_back(value);
    }
  }
  // Another seed, so that a random tensor does not repeat the first positional one.
  const WordReader read_keyword = WordMeanings(~call.seed);
  for (const std::string& keyword : call.keywords) {
    const auto [name, word] = split_keyword(keyword);
    const Value value = parse_argument(word, read_keyword, name);
    arguments.keywords.push_back(
        {name, depends_on_parameters(word) ? detail::contents_for(callee(), name, value) : value});
  }
  return arguments;
}

std::vector<std::filesystem::path> files_named_in(const std::string& word) {
  std::vector<std::filesystem::path> paths;
  try {
    parse_whole(word, [&](std::string_view part) {
      const std::optional<InputFile> file = InputFile::named_by(without_grad(part));
      if (file) std::ranges::copy(file->paths(), std::back_inserter(paths));
      return Value(std::string(part));
    });
  } catch (const SyntaxError&) {
    return paths;  // parse_arguments() reports it
  }
  return paths;
}

std::pair<std::string, std::string> split_keyword(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == 0 || equals == std::string::npos)
    throw SyntaxError("--keyword takes NAME=VALUE, got " + word);
  return {word.substr(0, equals), word.substr(equals + 1)};
}

bool is_structured(std::string_view word) {
  std::error_code ignored;
  return word.find_first_of("[({\"'") == 0 &&
         (word.find_last_of("])}\"'") == word.size() - 1 || !std::filesystem::exists(word, ignored));
}

std::string_view without_grad(std::string_view word) {
  constexpr std::string_view kGrad = "+grad";
  return word.ends_with(kGrad) ? word.substr(0, word.size() - kGrad.size()) : word;
}

}  // namespace relight::cli
