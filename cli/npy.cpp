#include "npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "literal.h"
#include "relight/detail/observe.h"

namespace relight::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

struct NpyType {
  std::string_view code;
  DType dtype;
};

constexpr NpyType kTypes[] = {
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"f2", DType::Float16},
    {"i8", DType::Int64},
    {"i4", DType::Int32},
    {"i2", DType::Int16},
    {"i1", DType::Int8},
    {"u1", DType::UInt8},
    {"b1", DType::Bool},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
    // These are read as the signed type of their width, and then widened.
    {"u2", DType::Int16},
    {"u4", DType::Int32},
    {"u8", DType::Int64},
};

struct Header {
  DType dtype = DType::Float32;
  bool is_unsigned = false;
  bool swapped = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

class ByteStream {
 public:
  ByteStream(std::istream& stream, uintmax_t size) : stream_(stream), left_(size) {}

  uintmax_t left() const { return left_; }

  void read(void* target, size_t size) {
    if (size > left_ || !stream_.read(static_cast<char*>(target), static_cast<std::streamsize>(size))) {
      throw Error("the .npy file is truncated");
    }
    left_ -= size;
  }

  std::string text(size_t size) {
    std::string bytes(std::min<uintmax_t>(size, left_), '\0');
    read(bytes.data(), size);
    return bytes;
  }

 private:
  std::istream& stream_;
  uintmax_t left_;
};

std::string header_text(ByteStream& input) {
  if (input.left() < kMagic.size() || input.text(kMagic.size()) != kMagic) throw Error("not a .npy file");
  const int version = static_cast<uint8_t>(input.text(2)[0]);
  if (version < 1 || version > 3) throw Error(fmt::format("version {} of .npy files is unknown", version));
  size_t size = 0;
  int shift = 0;
  for (const char byte : input.text(version == 1 ? 2 : 4)) {
    size |= size_t{static_cast<uint8_t>(byte)} << std::exchange(shift, shift + 8);
  }
  return input.text(size);
}

Value field(const Value& header, std::string_view name) {
  for (const auto& [key, value] : header.entries()) {
    if (key.to_string() == name) return value;
  }
  throw Error(fmt::format("the .npy header lacks '{}'", name));
}

Header parse_header(const std::string& text) {
  const Value fields =
      parse_literal(text, [](std::string_view) -> Value { throw SyntaxError("a bare word"); });
  const Value described = field(fields, "descr");
  const std::string code = described.kind() == Value::Kind::String ? described.to_string() : "records";
  const NpyType* type = std::ranges::find(kTypes, code.empty() ? code : code.substr(1), &NpyType::code);
  if (type == std::end(kTypes)) {
    throw Error(fmt::format(
        "a tensor cannot hold '{}': it takes bools, integers, and floating or complex numbers of up to 64 bits a part",
        detail::printable(code)));
  }
  Header header{.dtype = type->dtype,
                .is_unsigned = code[1] == 'u',
                .swapped = (code[0] == '<' || code[0] == '>') && code[0] != kNativeOrder,
                .fortran_order = field(fields, "fortran_order").to_bool()};
  for (const Value& size : field(fields, "shape").items()) header.shape.push_back(size.to_int());
  return header;
}

void swap_bytes(std::span<std::byte> bytes, DType dtype) {
  const bool complex = dtype == DType::Complex64 || dtype == DType::Complex128;
  const size_t width = element_size(dtype) / (complex ? 2 : 1);
  for (size_t at = 0; at < bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
}

// `stored` has the array's axes in reverse.
Tensor transposed(const Tensor& stored) {
  const std::vector shape(stored.shape().rbegin(), stored.shape().rend());
  const std::vector strides(stored.strides().rbegin(), stored.strides().rend());
  return Tensor::borrow(stored.mutable_raw_data(), stored.dtype(), shape, strides, [stored] {});
}

// `bits` is contiguous, and has the signed dtype of the same width.
Tensor from_unsigned(const Tensor& bits) {
  const size_t width = element_size(bits.dtype());
  const Tensor wide = bits.copy(DType::Int64);
  const std::span elements(wide.mutable_data<int64_t>(), wide.numel());
  for (int64_t& element : elements) {
    if (element >= 0) continue;
    if (width == sizeof element)
      throw Error(
          fmt::format("a tensor cannot hold {}: its integers are signed", static_cast<uint64_t>(element)));
    element += int64_t{1} << (8 * width);
  }
  return bits.dtype() == DType::Int16 ? wide.copy(DType::Int32) : wide;
}

Tensor read_array(ByteStream& input) {
  Header header = parse_header(header_text(input));
  auto needed = static_cast<double>(element_size(header.dtype));
  for (const int64_t size : header.shape) needed *= static_cast<double>(size);
  if (needed > static_cast<double>(input.left())) {
    throw Error(
        fmt::format("the .npy file is truncated: expected {} bytes of data, got {}", needed, input.left()));
  }
  if (header.fortran_order) std::ranges::reverse(header.shape);
  Tensor tensor = Tensor::zeros(header.dtype, header.shape);
  const std::span bytes(static_cast<std::byte*>(tensor.mutable_raw_data()),
                        tensor.numel() * element_size(header.dtype));
  input.read(bytes.data(), bytes.size());
  if (header.swapped) swap_bytes(bytes, header.dtype);
  if (header.dtype == DType::Bool) {
    for (std::byte& byte : bytes) byte = std::byte{byte != std::byte{0}};
  }
  if (header.is_unsigned && header.dtype != DType::UInt8) tensor = from_unsigned(tensor);
  return header.fortran_order ? transposed(tensor) : tensor;
}

std::string preamble_of(const Tensor& tensor) {
  std::string shape;
  for (const int64_t size : tensor.shape()) shape += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({})}}", kNativeOrder,
                                   std::ranges::find(kTypes, tensor.dtype(), &NpyType::dtype)->code, shape);
  // After the magic come two bytes of version and two of length. The data starts at a multiple of 64.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(header.size()),
                                     static_cast<char>(header.size() >> 8)};
  return std::string(kMagic).append(version_and_length, 4) + header;
}

Tensor read_named(ByteStream input, const std::string& name) {
  try {
    return read_array(input);
  } catch (const SyntaxError& error) {
    throw Error(
        fmt::format("the .npy header is damaged: {}\n  in {}", error.what(), detail::printable(name)));
  } catch (const Error& error) {
    throw Error(fmt::format("{}\n  in {}", error.what(), detail::printable(name)));
  }
}

}  // namespace

Tensor read_npy(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  std::ifstream file;
  if (!error) file.open(path, std::ios::binary);
  if (!file.is_open()) {
    throw Error(fmt::format("cannot read the array: {}\n  in {}",
                            error ? error.message() : std::strerror(errno),
                            detail::printable(path.string())));
  }
  return read_named({file, size}, path.string());
}

Tensor parse_npy(std::string contents, const std::string& name) {
  const size_t size = contents.size();
  std::istringstream stream(std::move(contents));
  return read_named({stream, size}, name);
}

void write_npy(std::ostream& out, const Tensor& tensor) {
  const Tensor plain = tensor.copy(tensor.dtype() == DType::BFloat16 ? DType::Float32 : tensor.dtype());
  out << preamble_of(plain)
      << std::string_view(static_cast<const char*>(plain.raw_data()),
                          plain.numel() * element_size(plain.dtype()));
}

}  // namespace relight::cli
