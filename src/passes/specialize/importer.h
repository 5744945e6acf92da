#pragma once

#include "passes/specialize.h"
#include "passes/specialize/dataflow.h"

namespace rl::passes {

// Brings outside values into a specialisation as they are read, and records what it assumes of each.
// Containers and objects come in as copies that hold stand-ins, so the originals stay untouched.
class Importer {
 public:
  Importer(Region& region, Dataflow& dataflow, const Stabilities& stabilities)
      : region_(region), dataflow_(dataflow), stabilities_(stabilities) {}

  Value import_register(interp::Register index, const Value& value);
  // Call these before a slot of any object is read or written.
  void before_read(const Value& object, size_t slot);
  void before_write(const Value& object, size_t slot);
  // Guards that two values, which are not one now, never are.
  void assume_distinct(const Value& a, const Value& b);

  // The source of a value that came from outside.
  std::optional<size_t> source_of(const Value& value) const;

  // The tensors from outside, with the marks that they came with. Empty unless the region uses autograd.
  struct Marked {
    Value tensor;
    bool requires_grad;
    Value grad;
  };
  const std::vector<Marked>& marked_tensors() const { return marked_; }

  struct WrittenSlot {
    Value object;
    size_t slot;
  };
  const std::vector<WrittenSlot>& written_slots() const { return written_slots_; }
  // Call this before a dict from outside is changed.
  void before_write(const Value& dict);
  const Values& written_dicts() const { return written_dicts_; }
  // Guards that no other object or dict that was read is one that was written.
  void separate_written_objects();

 private:
  enum class SlotState : uint8_t { Unread, Read, Written };
  struct Imported {
    size_t source;
    Value original;
    Value copy;
    std::vector<SlotState> slots;
  };

  Value import(Source source, const Value& value);
  Value import_part(size_t parent, Source::Access access, size_t index, const Value& value);
  Value import_scalar(size_t source, const Value& value);
  Value import_tensor(size_t source, const Tensor& tensor);
  void import_mark(size_t source, const Tensor& tensor, const Value& copy);
  Value import_container(size_t source, const Value& value);
  Value import_object(size_t source, const Object& object);
  ir::TensorSpec symbolic_spec(size_t source, const Tensor& tensor);
  Stability stability_of(size_t source) const;

  Region& region_;
  Dataflow& dataflow_;
  const Stabilities& stabilities_;
  std::unordered_map<const void*, Imported> by_copy_;
  std::unordered_map<const void*, const void*> copy_of_original_;
  std::vector<WrittenSlot> written_slots_;
  Values written_dicts_;
  std::vector<Marked> marked_;
};

}  // namespace rl::passes
