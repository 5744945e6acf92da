#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/memory.h"
#include "base/ref.h"

namespace rl {

// A weight rearranged for a kernel.
class Packing {
 public:
  virtual ~Packing() = default;
  // Whether restore() gives back every byte of the buffer that this was packed from.
  virtual bool is_lossless() const { return false; }
  virtual void restore(std::byte* /*original*/) const {}
};

// Bytes that sessions and plans share. Nobody writes to a buffer that has two owners, so its
// identity stands for its contents.
class Buffer : public Counted {
 public:
  using Pack = FunctionRef<std::shared_ptr<const Packing>(const std::byte* original)>;

  explicit Buffer(Memory memory) : memory_(std::move(memory)), size_(memory_.size()) {}
  Buffer(std::byte* borrowed, size_t size, std::function<void()> release);
  ~Buffer() override;

  size_t size() const { return size_; }
  // The pointer stays valid for the buffer's life.
  std::byte* data();

  // The packing named `key`, made on first use. If it is lossless and nobody has called data(), the
  // original is freed, so that weights are not resident twice; data() then restores it.
  std::shared_ptr<const Packing> packed(const std::string& key, Pack pack);
  void forget_packings();

 private:
  struct Packings;
  Packings& packings();
  void restore(const Packings& packings);

  Memory memory_;
  size_t size_;
  std::atomic<std::byte*> pinned_ = nullptr;
  std::atomic<Packings*> packings_ = nullptr;
  std::function<void()> release_;
};

// What a tensor and its views have in common. It belongs to one session, and copies its buffer
// before the first write if anyone else holds that.
class Storage : public Counted {
 public:
  static Ref<Storage> allocate(size_t bytes);
  static Ref<Storage> weight(Memory contents);
  // The caller's memory. `release` runs when the last tensor is gone, on any thread.
  static Ref<Storage> borrow(void* data, size_t bytes, bool writable, std::function<void()> release);
  // Has no memory of its own: a plan gives it an address with place().
  static Ref<Storage> unplaced(size_t bytes);

  size_t size() const { return size_; }
  uint64_t version() const { return version_; }
  Buffer* buffer() const { return buffer_.get(); }

  const std::byte* data() const {
    std::byte* data = data_.load(std::memory_order_acquire);
    return data ? data : resolve();
  }
  std::byte* mutable_data() {
    if (buffer_) prepare_write();
    ++version_;
    return data_.load(std::memory_order_relaxed);
  }
  void place(const std::byte* address) {
    data_.store(const_cast<std::byte*>(address), std::memory_order_relaxed);
  }

  // A weight is expected to stay as it is, so plans fold it and kernels keep it packed.
  // A write ends that.
  bool is_weight() const { return role_ == Role::Weight; }
  void mark_as_weight();
  // Code that we cannot see may write to foreign memory at any time.
  bool is_foreign() const { return role_ == Role::Foreign || role_ == Role::ReadOnly; }
  bool is_writable() const { return role_ != Role::ReadOnly; }
  // Gives the memory to such code, as when a result becomes a NumPy array.
  std::byte* expose();

  // A storage with the same contents that no write connects to this one. Copies only foreign memory.
  Ref<Storage> snapshot() const;

 private:
  enum class Role : uint8_t { Plain, Weight, Foreign, ReadOnly };

  Storage(Ref<Buffer> buffer, size_t size, Role role)
      : buffer_(std::move(buffer)), size_(size), role_(role) {}
  std::byte* resolve() const;
  void prepare_write();
  Ref<Buffer> copy_of_buffer() const;

  Ref<Buffer> buffer_;
  mutable std::atomic<std::byte*> data_ = nullptr;
  size_t size_;
  uint64_t version_ = 0;
  Role role_;
};

}  // namespace rl
