#include "frontend/archive/pickle.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <unordered_map>

#include "base/budget.h"
#include "base/dict.h"
#include "base/error.h"
#include "base/limits.h"
#include "frontend/archive/quote.h"

namespace rl::archive {
namespace {

constexpr uint64_t kCharactersPerItem = 64;
constexpr size_t kOpcodesBetweenChecks = 256;

// Named as in Python's pickletools.
enum class Op : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  List = 'l',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  BinUnicode8 = 0x8d,
};

template <class... Ts>
[[noreturn]] void malformed(std::string_view pattern, const Ts&... values) {
  fail("malformed pickle: {}", text(pattern, values...));
}

class Bytes {
 public:
  explicit Bytes(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) malformed("it ends early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view line() {
    const std::string_view taken = take(rest_.find('\n'));
    take(1);
    return taken;
  }

  uint64_t natural(size_t width) {
    const std::string_view digits = take(width);
    uint64_t number = 0;
    for (size_t i = width; i-- > 0;) number = number << 8 | static_cast<uint8_t>(digits[i]);
    return number;
  }

  int64_t integer(size_t width) {
    if (width > 8) malformed("an integer has {} bytes; the limit is 8", width);
    const size_t spare = 64 - 8 * width;
    return width == 0 ? 0 : static_cast<int64_t>(natural(width) << spare) >> spare;
  }

  double big_endian_float() {
    uint64_t bits = 0;
    for (const char digit : take(8)) bits = bits << 8 | static_cast<uint8_t>(digit);
    return std::bit_cast<double>(bits);
  }

 private:
  std::string_view rest_;
};

// A value on the stack or in the memo.
struct Item {
  Value value;
  // Only an open item can be filled. A memo reference closes it, so nothing can come to hold itself.
  bool open = false;
  int depth = 1;
  uint64_t size = 1;

  void account_for(const Item& part) {
    depth = std::max(depth, part.depth + 1);
    size += part.size;
    if (depth > limits::kRecordDepth) malformed("it nests more than {} deep", limits::kRecordDepth);
  }
};

class Machine {
 public:
  Machine(std::string_view bytes, PickleContext& context)
      : bytes_(bytes),
        context_(context),
        repeats_left_(limits::kPickleRepeats + limits::kPickleRepeatsPerByte * bytes.size()) {}

  Value run() {
    for (Op op = next_op(); op != Op::Stop; op = next_op()) {
      if (!run_literal(op) && !run_container(op) && !run_reference(op)) {
        malformed("it has the opcode {:#04x}, which TorchScript does not use", static_cast<int>(op));
      }
    }
    if (stack_.size() != 1 || !marks_.empty()) malformed("it ends with {} values, not one", stack_.size());
    return stack_[0]->value;
  }

 private:
  Op next_op() {
    if (++opcodes_ > limits::kRecordValues) malformed("it has more than {} opcodes", limits::kRecordValues);
    if (opcodes_ % kOpcodesBetweenChecks == 0) {
      Budget::check();
      charge_.raise_to(opcodes_ * (sizeof(Item) + sizeof(Item*) + sizeof(Value)));
    }
    return static_cast<Op>(bytes_.natural(1));
  }

  bool run_literal(Op op) {
    switch (op) {
      case Op::Proto: bytes_.take(1); break;
      case Op::None: push(Value()); break;
      case Op::NewTrue: push(true); break;
      case Op::NewFalse: push(false); break;
      case Op::BinInt1: push(bytes_.natural(1)); break;
      case Op::BinInt2: push(bytes_.natural(2)); break;
      case Op::BinInt: push(bytes_.integer(4)); break;
      case Op::Long1: push(bytes_.integer(bytes_.natural(1))); break;
      case Op::BinFloat: push(bytes_.big_endian_float()); break;
      case Op::BinUnicode: push_string(bytes_.take(bytes_.natural(4))); break;
      case Op::BinUnicode8: push_string(bytes_.take(bytes_.natural(8))); break;
      default: return false;
    }
    return true;
  }

  bool run_container(Op op) {
    switch (op) {
      case Op::Mark: marks_.push_back(stack_.size()); break;
      case Op::EmptyTuple: gather(0, Value::tuple({})); break;
      case Op::Tuple1: gather(1, Value::tuple({})); break;
      case Op::Tuple2: gather(2, Value::tuple({})); break;
      case Op::Tuple3: gather(3, Value::tuple({})); break;
      case Op::Tuple: gather(pop_mark(), Value::tuple({})); break;
      case Op::List: gather(pop_mark(), Value::list({})); break;
      case Op::EmptyList: push(Value::list({})).open = true; break;
      case Op::EmptyDict: push(Value(make_ref<Dict>())).open = true; break;
      case Op::Append: append(1); break;
      case Op::Appends: append(pop_mark()); break;
      case Op::SetItem: set_items(2); break;
      case Op::SetItems: set_items(pop_mark()); break;
      default: return false;
    }
    return true;
  }

  bool run_reference(Op op) {
    switch (op) {
      case Op::BinPut: memo_[bytes_.natural(1)] = top(1)[0]; break;
      case Op::LongBinPut: memo_[bytes_.natural(4)] = top(1)[0]; break;
      case Op::BinGet: recall(bytes_.natural(1)); break;
      case Op::LongBinGet: recall(bytes_.natural(4)); break;
      case Op::Global: push_global(); break;
      case Op::BinPersId: replace(1, context_.persistent(top(1)[0]->value)); break;
      case Op::Reduce: reduce(); break;
      // The class stands in for its instance until BUILD brings the state.
      case Op::NewObj: replace(2, top(2)[0]->value).open = true; break;
      case Op::Build: build(); break;
      default: return false;
    }
    return true;
  }

  Item& push(Value value) { return *stack_.emplace_back(&items_.emplace_back(Item{std::move(value)})); }
  void push_string(std::string_view text) {
    push(std::string(text)).size += text.size() / kCharactersPerItem;
  }

  void push_global() {
    const std::string_view module = bytes_.line();
    push(context_.global(module, bytes_.line()));
  }

  std::span<Item* const> top(size_t count) const {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) malformed("its stack runs empty");
    return std::span(stack_).last(count);
  }

  // The number of items above the mark.
  size_t pop_mark() {
    if (marks_.empty()) malformed("a MARK is missing");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  // Pops items that have become parts of `whole`.
  void absorb(size_t count, Item& whole) {
    for (const Item* part : top(count)) whole.account_for(*part);
    stack_.resize(stack_.size() - count);
  }

  Item& replace(size_t count, Value value) {
    Item& whole = items_.emplace_back(Item{std::move(value)});
    absorb(count, whole);
    return *stack_.emplace_back(&whole);
  }

  void gather(size_t count, const Value& sequence) {
    for (const Item* part : top(count)) sequence.items().push_back(part->value);
    replace(count, sequence);
  }

  // The item below the top `count`.
  Item& open_item(size_t count, Value::Kind kind) const {
    Item& item = *top(count + 1)[0];
    if (item.value.kind() != kind) malformed("it fills a {} as if it were a {}", item.value.kind(), kind);
    if (!item.open) malformed("a value contains itself, or changes after it is shared");
    return item;
  }

  void append(size_t count) {
    Item& list = open_item(count, Value::Kind::List);
    for (const Item* part : top(count)) list.value.items().push_back(part->value);
    absorb(count, list);
  }

  void set_items(size_t count) {
    if (count % 2 != 0) malformed("a dict has a key without a value");
    Item& dict = open_item(count, Value::Kind::Dict);
    const std::span<Item* const> parts = top(count);
    for (size_t i = 0; i < count; i += 2) {
      const Value& key = parts[i]->value;
      if (key.is_sequence() || key.is_dict()) malformed("a dict has a {} as a key", key.kind());
      dict.value.dict().set(key, parts[i + 1]->value);
    }
    absorb(count, dict);
  }

  // An OrderedDict is made empty, and then filled.
  void reduce() {
    Item& result = replace(2, context_.reduce(top(2)[0]->value, top(2)[1]->value));
    result.open = result.value.is_dict() && result.value.is_sole_owner();
  }

  void build() {
    // A state dict carries its modules' versions as an attribute, which nothing here needs.
    if (top(2)[0]->value.is_dict()) return stack_.pop_back();
    Item& instance = open_item(1, Value::Kind::Capsule);
    instance.value = context_.build(instance.value, top(1)[0]->value);
    instance.open = false;
    absorb(1, instance);
  }

  void recall(uint64_t index) {
    const auto found = memo_.find(index);
    if (found == memo_.end()) malformed("it refers to memo entry {}, which was never stored", index);
    Item* item = found->second;
    if (item->size > repeats_left_) malformed("its shared values expand to an absurd size");
    repeats_left_ -= item->size;
    item->open = false;
    stack_.push_back(item);
  }

  Bytes bytes_;
  PickleContext& context_;
  uint64_t repeats_left_;
  size_t opcodes_ = 0;
  Charge charge_;
  std::deque<Item> items_;
  std::vector<Item*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Item*> memo_;
};

}  // namespace

Value PickleContext::global(std::string_view module, std::string_view name) {
  fail("the pickle asks for {}, which is no part of a TorchScript model and is never run",
       quote(text("{}.{}", module, name)));
}

Value PickleContext::reduce(const Value&, const Value&) { malformed("it calls what is not a function"); }
Value PickleContext::build(const Value&, const Value&) { malformed("it instantiates what is not a class"); }
Value PickleContext::persistent(const Value&) { malformed("it refers to something outside itself"); }

Value unpickle(std::string_view bytes, PickleContext& context) { return Machine(bytes, context).run(); }

const Values& tuple_items(const Value& value, size_t count, std::string_view what) {
  if (!value.is_tuple()) malformed("{} should be a tuple, not a {}", what, value.kind());
  if (value.items().size() < count) {
    malformed("{} should have {} items, not {}", what, count, value.items().size());
  }
  return value.items();
}

}  // namespace rl::archive
