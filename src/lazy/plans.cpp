#include "lazy/plans.h"

#include <bit>
#include <list>
#include <unordered_map>

#include "base/parallel.h"
#include "lazy/compile.h"

namespace rl::lazy {
namespace {

constexpr size_t kMaxStructures = 256;
constexpr size_t kMaxCachedOperations = size_t{1} << 16;
constexpr size_t kMaxPlansOfStructure = 8;
// Past this many plans for one structure, a slower operator costs less than more compiling.
constexpr size_t kPatience = 3;

using Key = std::vector<int64_t>;

struct KeyHash {
  size_t operator()(const Key& key) const {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(key[0])});
  }
};

// What a batch has in common with those that one plan can run, and the numbers that it may not.
class Signature {
 public:
  void read(const Batch& batch) {
    key.clear();
    numbers.clear();
    for (const size_t count : {batch.inputs.size(), batch.outputs.size()}) add(count);
    for (const Variable* input : batch.inputs) {
      add(input->dtype);
      add(input->sizes.size());
      for (const int64_t size : input->sizes) add(size);
      for (const int64_t stride : input->value.strides()) add(stride);
    }
    for (const Variable* output : batch.outputs) add(output->slot);
    for (const Operation* operation : batch.operations) add_operation(*operation);
  }

  Key key;
  Values numbers;

 private:
  template <class T>
  void add(T word) {
    key.push_back(static_cast<int64_t>(word));
  }

  void add_operation(const Operation& operation) {
    add(reinterpret_cast<intptr_t>(operation.op));
    const bool takes_numbers = may_take_changing_numbers(operation);
    // That leaves out the dtype of `full`, which is an int too.
    if (takes_numbers) add(result_of(*operation.first_output).dtype);
    for (const Value& argument : operation.arguments) {
      if (takes_numbers && is_real_number(argument)) {
        add(argument.kind());
        numbers.push_back(argument);
      } else {
        add_constant(argument);
      }
    }
    for (const Edge& edge : operation.inputs) add(edge.from->slot);
  }

  void add_constant(const Value& value) {
    add(value.kind());
    if (value.is_int() || value.is_bool()) {
      add(value.to_int());
    } else if (value.is_number()) {
      add(std::bit_cast<int64_t>(value.to_complex().real));
      add(std::bit_cast<int64_t>(value.to_complex().imag));
    } else if (value.is_string()) {
      add(value.string().size());
      key.insert(key.end(), value.string().begin(), value.string().end());
    } else if (value.is_sequence()) {
      add(value.items().size());
      for (const Value& item : value.items()) add_constant(item);
    }
  }
};

struct Plan {
  bool serves(const Values& given) const {
    auto input = compiled.numbers.begin();
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (input != compiled.numbers.end() && input->number == i) {
        ++input;
      } else if (!identical(numbers[i], given[i])) {
        return false;
      }
    }
    return true;
  }

  Compiled compiled;
  Values numbers;
  const std::byte* arena = nullptr;  // where the temporaries were last placed
};

struct Structure {
  std::list<Plan> plans;  // oldest first
  std::vector<Passing> passing;
  size_t operations = 0;  // in all its plans
  uint64_t last_use = 0;
};

void note_changes(Structure& structure, const Values& numbers) {
  structure.passing.resize(numbers.size(), Passing::Constant);
  if (structure.plans.empty()) return;
  const Passing changing = structure.plans.size() < kPatience ? Passing::InputIfFast : Passing::Input;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!identical(structure.plans.back().numbers[i], numbers[i])) structure.passing[i] = changing;
  }
}

}  // namespace

struct Plans::State {
  Plan& plan_for(const Batch& batch) {
    signature.read(batch);
    Structure& structure = structures[signature.key];
    structure.last_use = ++uses;
    for (Plan& plan : structure.plans) {
      if (plan.serves(signature.numbers)) return plan;
    }
    make_room(batch.operations.size());
    note_changes(structure, signature.numbers);
    Plan& plan = structure.plans.emplace_back(Plan{compile(batch, structure.passing), signature.numbers});
    ++compilations;
    if (structure.plans.size() > kMaxPlansOfStructure) structure.plans.pop_front();
    const size_t operations = structure.plans.size() * batch.operations.size();
    cached_operations += operations - std::exchange(structure.operations, operations);
    return plan;
  }

  // Never drops the structure that is in use.
  void make_room(size_t operations) {
    while (structures.size() > kMaxStructures ||
           (structures.size() > 1 && cached_operations + operations > kMaxCachedOperations)) {
      const auto stalest =
          std::ranges::min_element(structures, {}, [](const auto& entry) { return entry.second.last_use; });
      cached_operations -= stalest->second.operations;
      structures.erase(stalest);
    }
  }

  std::vector<Tensor> run(Plan& plan, const Batch& batch) {
    const runtime::Schedule& schedule = plan.compiled.schedule;
    arena.reserve(schedule.arena_bytes);
    if (std::exchange(plan.arena, arena.data()) != arena.data()) {
      for (const auto& [storage, offset] : schedule.temporaries) storage->place(plan.arena + offset);
    }
    auto input = schedule.inputs.begin();
    for (const Variable* variable : batch.inputs) (*input++)->place(variable->value.data());
    std::vector<Tensor> numbers;
    for (const NumberInput& each : plan.compiled.numbers)
      (*input++)->place(numbers.emplace_back(each.tensor_of(signature.numbers[each.number])).data());
    std::vector<Tensor> outputs;
    outputs.reserve(batch.outputs.size());
    auto output = schedule.outputs.begin();
    for (const Variable* variable : batch.outputs)
      (*output++)->place(
          outputs.emplace_back(Tensor::empty(variable->dtype, variable->sizes)).mutable_data());
    for (const auto& step : schedule.steps) step();
    return outputs;
  }

  std::unordered_map<Key, Structure, KeyHash> structures;
  size_t cached_operations = 0;
  uint64_t uses = 0;
  int64_t compilations = 0;
  Signature signature;
  Workers workers{1};
  Memory arena;
};

Plans::Plans() : state_(std::make_unique<State>()) { set_threads(0); }
Plans::~Plans() = default;

std::vector<Tensor> Plans::run(const Batch& batch) {
  const Workers::Scope workers(state_->workers);
  try {
    return state_->run(state_->plan_for(batch), batch);
  } catch (const Error&) {
    find_failure(batch);
    throw;
  }
}

int64_t Plans::compilations() const { return state_->compilations; }

void Plans::set_threads(int threads) {
  if (threads < 0 || threads > Workers::kMaxThreads)
    fail("threads must be from 1 to {}, got {}", Workers::kMaxThreads, threads);
  state_->workers = Workers(threads ? threads : std::min(system::usable_cores(), Workers::kMaxThreads));
  // Kernels chose their tiles for the old number.
  state_->structures.clear();
  state_->cached_operations = 0;
}

void Plans::release_arena() {
  state_->arena = Memory();
  state_->workers = Workers(state_->workers.threads());
}

}  // namespace rl::lazy
