#include "base/storage.h"

#include <cstring>
#include <map>
#include <mutex>

#include "base/error.h"

namespace rl {

struct Buffer::Packings {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Packing>> by_key;
  const Packing* lossless = nullptr;
};

Buffer::Buffer(std::byte* borrowed, size_t size, std::function<void()> release)
    : size_(size), pinned_(borrowed), release_(std::move(release)) {}

Buffer::~Buffer() {
  delete packings_.load();
  if (release_) release_();
}

Buffer::Packings& Buffer::packings() {
  Packings* existing = packings_.load(std::memory_order_acquire);
  if (existing) return *existing;
  auto fresh = std::make_unique<Packings>();
  return packings_.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

void Buffer::restore(const Packings& packings) {
  if (memory_.data()) return;
  Memory restored(size_);  // the buffer must not keep it if restoring is stopped
  if (packings.lossless) packings.lossless->restore(restored.data());
  memory_ = std::move(restored);
}

std::byte* Buffer::data() {
  if (std::byte* pinned = pinned_.load(std::memory_order_acquire)) return pinned;
  Packings& state = packings();
  const std::lock_guard lock(state.mutex);
  restore(state);
  pinned_.store(memory_.data(), std::memory_order_release);
  return memory_.data();
}

std::shared_ptr<const Packing> Buffer::packed(const std::string& key, Pack pack) {
  Packings& state = packings();
  const std::lock_guard lock(state.mutex);
  if (const auto found = state.by_key.find(key); found != state.by_key.end()) return found->second;
  const std::byte* pinned = pinned_.load(std::memory_order_acquire);
  if (!pinned) restore(state);
  auto packing = pack(pinned ? pinned : memory_.data());
  state.by_key.emplace(key, packing);
  if (packing->is_lossless()) state.lossless = packing.get();
  if (!pinned && state.lossless) memory_ = Memory();
  return packing;
}

void Buffer::forget_packings() {
  data();
  delete packings_.exchange(nullptr);
}

Ref<Storage> Storage::allocate(size_t bytes) {
  // Borrowing its own memory pins the buffer at once, which spares temporaries the lock.
  std::byte* data = system::allocate(bytes);
  auto buffer = make_ref<Buffer>(data, bytes, [data, bytes] { system::deallocate(data, bytes); });
  return Ref<Storage>(new Storage(std::move(buffer), bytes, Role::Plain));
}

Ref<Storage> Storage::weight(Memory contents) {
  const size_t size = contents.size();
  return Ref<Storage>(new Storage(make_ref<Buffer>(std::move(contents)), size, Role::Weight));
}

Ref<Storage> Storage::borrow(void* data, size_t bytes, bool writable, std::function<void()> release) {
  auto buffer = make_ref<Buffer>(static_cast<std::byte*>(data), bytes, std::move(release));
  return Ref<Storage>(new Storage(std::move(buffer), bytes, writable ? Role::Foreign : Role::ReadOnly));
}

Ref<Storage> Storage::unplaced(size_t bytes) { return Ref<Storage>(new Storage({}, bytes, Role::Plain)); }

void Storage::mark_as_weight() {
  if (role_ == Role::Plain && buffer_) role_ = Role::Weight;
}

std::byte* Storage::expose() {
  if (is_foreign()) return const_cast<std::byte*>(data());
  std::byte* data = mutable_data();
  role_ = Role::Foreign;
  return data;
}

Ref<Storage> Storage::snapshot() const {
  RL_ASSERT(buffer_);
  if (is_foreign()) return Ref<Storage>(new Storage(copy_of_buffer(), size_, Role::Plain));
  return Ref<Storage>(new Storage(buffer_, size_, role_));
}

std::byte* Storage::resolve() const {
  RL_ASSERT(buffer_);
  std::byte* data = buffer_->data();
  data_.store(data, std::memory_order_release);
  return data;
}

void Storage::prepare_write() {
  if (role_ == Role::ReadOnly) fail("the model writes to an argument that is read-only");
  if (role_ != Role::Foreign && !buffer_->has_one_owner()) {
    buffer_ = copy_of_buffer();
  } else if (role_ == Role::Weight) {
    buffer_->forget_packings();
  }
  if (role_ == Role::Weight) role_ = Role::Plain;
  resolve();
}

Ref<Buffer> Storage::copy_of_buffer() const {
  Memory copy(size_);
  if (size_) std::memcpy(copy.data(), data(), size_);
  return make_ref<Buffer>(std::move(copy));
}

}  // namespace rl
