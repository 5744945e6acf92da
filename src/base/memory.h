#pragma once

#include <cstddef>
#include <utility>

#include "base/system.h"

namespace rl {

constexpr size_t aligned_size(size_t bytes) {
  return (bytes + system::kAlignment - 1) / system::kAlignment * system::kAlignment;
}

// Owns aligned, uninitialised bytes.
class Memory {
 public:
  Memory() = default;
  explicit Memory(size_t bytes) : data_(system::allocate(bytes)), size_(bytes) {}
  Memory(Memory&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Memory& operator=(Memory other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Memory() { system::deallocate(data_, size_); }

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  size_t size() const { return size_; }

  // Makes room for `bytes`. The contents are lost if it has to grow.
  void reserve(size_t bytes) {
    if (data_ && bytes <= size_) return;
    *this = Memory();
    *this = Memory(bytes);
  }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace rl
