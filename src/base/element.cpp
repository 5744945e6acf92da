#include "base/element.h"

#include <cmath>

namespace rl {
namespace {

constexpr int kDroppedBits = 13;                          // float has 23 fraction bits, float16 has 10
constexpr uint32_t kExponentShift = uint32_t{112} << 23;  // and their biases are 127 and 15

uint32_t round_off(uint32_t bits, int dropped) {
  const uint32_t odd = (bits >> dropped) & 1;
  return (bits + (uint32_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
}

uint32_t half_magnitude(float magnitude) {
  if (std::isnan(magnitude)) return 0x7e00;
  if (magnitude >= 65520.0F) return 0x7c00;
  if (magnitude < 0x1p-14F) return static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  return round_off(std::bit_cast<uint32_t>(magnitude) - kExponentShift, kDroppedBits);
}

}  // namespace

Float16::Float16(float value)
    : bits(static_cast<uint16_t>(half_magnitude(std::fabs(value)) | (std::signbit(value) ? 0x8000 : 0))) {}

Float16::operator float() const {
  const uint32_t magnitude = bits & 0x7fffU;
  float value = std::bit_cast<float>((magnitude << kDroppedBits) + kExponentShift);
  if (magnitude < 0x0400) value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= 0x7c00) value = magnitude == 0x7c00 ? INFINITY : NAN;
  return bits & 0x8000 ? -value : value;
}

BFloat16::BFloat16(float value)
    : bits(static_cast<uint16_t>(std::isnan(value) ? 0x7fc0
                                                   : round_off(std::bit_cast<uint32_t>(value), 16))) {}

}  // namespace rl
