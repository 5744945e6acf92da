#include "runtime/session.h"

#include <atomic>
#include <exception>
#include <map>

#include "base/budget.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "interp/recording.h"
#include "ir/inline.h"
#include "ir/prim.h"
#include "ops/grad_mode.h"
#include "ops/random.h"
#include "runtime/entry.h"
#include "runtime/recorder.h"
#include "runtime/site.h"
#include "runtime/state_copier.h"

namespace rl::runtime {
namespace {

// A model's first call often differs from the rest, and its state then takes two more to settle.
constexpr int kMostTrialCalls = 4;

// Holds a flag up for the length of a scope, and refuses if it is up already.
class Claim {
 public:
  Claim(std::atomic<bool>& flag, std::string_view refusal) : flag_(flag) {
    if (flag_.exchange(true, std::memory_order_acquire)) fail("{}", refusal);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { flag_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& flag_;
};

constexpr std::string_view kSessionBusy =
    "this module is running on another thread; give each thread its own clone()";

size_t nesting_of(const interp::Code& code) {
  size_t deepest = 0;
  for (const interp::Instruction& instruction : code.instructions) {
    for (const interp::Code& block : instruction.blocks) deepest = std::max(deepest, nesting_of(block));
  }
  return deepest + 1;
}

struct CompiledMethod {
  static constexpr size_t kBytesPerVar = 512;  // with its node and its instruction

  explicit CompiledMethod(std::unique_ptr<ir::Graph> inlined) : graph(std::move(inlined)), program(*graph) {}

  std::unique_ptr<ir::Graph> graph;
  interp::Program program;
  size_t nesting = nesting_of(program.body);
  Charge charge{(graph->var_count() + 1) * kBytesPerVar};
};

// The path of a receiver that is known only now, as far as the code shows it.
std::string receiver_path(const ir::Node& call) {
  const std::string scope = call.origin.scope();
  const ir::Node* read = call.inputs[0]->node;
  if (!read || read->kind != ir::prim::GetAttr) return scope;
  return (scope.empty() ? scope : scope + ".") + read->value(ir::attr::name).string();
}

// After set_(), a result that a plan made may stand for the caller's memory.
bool can_recycle_results(const ir::Graph& graph) {
  static const Symbol set("aten::set_");
  bool moves_tensors = false;
  ir::for_each_node(graph.body(), [&](const ir::Node& node) { moves_tensors |= node.kind == set; });
  return !moves_tensors;
}

}  // namespace

struct Session::State {
  Entry& entry(const ir::Function& method, const std::string& path);

  std::shared_ptr<ir::Unit> unit;
  Value root;
  Options options;
  Workers workers{options.threads};
  Workspace workspace;
  // Traced code may write to its constants, which makes them state.
  StateCopier own_constants;
  std::map<std::pair<const ir::Function*, std::string>, std::unique_ptr<Entry>> entries;
  size_t nesting = 0;  // of the calls and blocks that are running
  std::atomic<bool> is_busy = false;
};

class Entry final : public interp::Host {
 public:
  Entry(Session::State& session, std::shared_ptr<const CompiledMethod> compiled)
      : session_(session),
        compiled_(std::move(compiled)),
        constants_(session.own_constants.copy(compiled_->program.constants)),
        frame_(compiled_->program, constants_),
        sites_(compiled_->program.instruction_count) {}

  Entry(Session::State& session, const Entry& other) : Entry(session, other.compiled_) {
    for (size_t i = 0; i < sites_.size(); ++i) {
      if (other.sites_[i]) sites_[i] = std::make_unique<Site>(*other.sites_[i]);
    }
  }

  const ir::Graph& graph() const { return *compiled_->graph; }
  const interp::Program& program() const { return compiled_->program; }
  const Values& constants() const { return constants_; }

  // Gives the call a tape if the method, or any that it may call, uses autograd.
  Value run_from_outside(std::span<const Value> arguments) {
    if (!autograd_use_) autograd_use_ = interp::autograd_use(graph(), session_.root);
    std::optional<interp::Recording> recording;
    if (autograd_use_ != interp::AutogradUse::None) recording.emplace(compiled_->program.body);
    const autodiff::Override tape(interp::Recording::current(), recording ? &*recording : nullptr);
    const autodiff::Override mode(ops::grad_mode(), autograd_use_ == interp::AutogradUse::Gradients);
    return run(arguments);
  }

  Value run(std::span<const Value> arguments) {
    const Claim claim(is_running_, "a method calls itself, which TorchScript does not allow");
    return interp::Interpreter(compiled_->program, frame_, this, session_.workspace.recorder).run(arguments);
  }

  Value call(const ir::Node& node, std::span<const Value> arguments) override {
    const autodiff::Override nesting(session_.nesting, session_.nesting + compiled_->nesting);
    if (session_.nesting > limits::kCallDepth)
      fail("calls and blocks nest more than {} deep", limits::kCallDepth);
    return callee(node, arguments).run(arguments);
  }

  Entry& callee(const ir::Node& node, std::span<const Value> arguments) {
    const std::string& name = node.value(ir::attr::name).string();
    if (node.kind == ir::prim::CallFunction) {
      const ir::Function* function = session_.unit->find_function(name);
      if (!function) fail("there is no function {}", name);
      return session_.entry(*function, node.origin.scope());
    }
    const ir::Function* method =
        arguments[0].is_object() ? ir::class_of(arguments[0].object()).find_method(name) : nullptr;
    if (!method) fail("unsupported method: {} of {}", name, *node.inputs[0]->type);
    return session_.entry(*method, receiver_path(node));
  }

  size_t accelerate(interp::Interpreter& interpreter, const interp::Code& code, size_t index) override {
    if (!session_.options.optimize) return index;
    std::unique_ptr<Site>& site = sites_[code.instructions[index].number];
    if (!site) site = std::make_unique<Site>(code, index);
    return site->run(interpreter, session_.workspace);
  }

 private:
  Session::State& session_;
  std::shared_ptr<const CompiledMethod> compiled_;
  Values constants_;
  interp::Frame frame_;
  std::vector<std::unique_ptr<Site>> sites_;  // by instruction
  std::optional<interp::AutogradUse> autograd_use_;
  std::atomic<bool> is_running_ = false;
};

const interp::Program& program_of(const Entry& entry) { return entry.program(); }
const Values& constants_of(const Entry& entry) { return entry.constants(); }

Entry& callee_of(Entry& entry, const ir::Node& call, std::span<const Value> arguments) {
  return entry.callee(call, arguments);
}

Entry& Session::State::entry(const ir::Function& method, const std::string& path) {
  const std::pair key(&method, path);
  if (const auto found = entries.find(key); found != entries.end()) return *found->second;
  auto entry =
      std::make_unique<Entry>(*this, std::make_shared<const CompiledMethod>(ir::inline_calls(method, path)));
  return *entries.emplace(key, std::move(entry)).first->second;
}

Session::Session(std::shared_ptr<ir::Unit> unit, Value root, Options options)
    : state_(new State{std::move(unit), std::move(root), options}) {
  if (options.threads < 1 || options.threads > Workers::kMaxThreads) {
    fail("threads must be from 1 to {}, not {}", Workers::kMaxThreads, options.threads);
  }
}

Session::~Session() = default;

ir::Unit& Session::unit() const { return *state_->unit; }
const Value& Session::root() const { return state_->root; }
const Options& Session::options() const { return state_->options; }
const ir::Graph& Session::inlined_graph(const Entry& entry) const { return entry.graph(); }

Statistics Session::statistics() const {
  Statistics statistics = state_->workspace.statistics;
  statistics.arena_bytes = state_->workspace.arena.size();
  return statistics;
}

std::unique_ptr<Session> Session::clone() const { return clone(state_->options); }

std::unique_ptr<Session> Session::clone(Options options) const {
  // Cloning only reads, so many threads may do it at once.
  if (state_->is_busy) fail("{}", kSessionBusy);
  StateCopier copier;
  auto clone = std::make_unique<Session>(state_->unit, copier.copy(state_->root), options);
  State& state = *clone->state_;
  state.own_constants = state_->own_constants.followed_by(copier);
  for (const auto& [key, entry] : state_->entries)
    state.entries.emplace(key, std::make_unique<Entry>(state, *entry));
  return clone;
}

Entry& Session::entry(const ir::Function& method, const std::string& path) {
  const Claim claim(state_->is_busy, kSessionBusy);
  return state_->entry(method, path);
}

std::shared_ptr<Entry> Session::entry(std::unique_ptr<ir::Graph> graph) {
  const Claim claim(state_->is_busy, kSessionBusy);
  return std::make_shared<Entry>(*state_, std::make_shared<const CompiledMethod>(std::move(graph)));
}

Value Session::call(Entry& entry, std::span<const Value> arguments) {
  const Claim claim(state_->is_busy, kSessionBusy);
  const Workers::Scope workers(state_->workers);
  Budget::check();
  return entry.run_from_outside(arguments);
}

void Session::prepare(Entry& entry, std::span<const Value> arguments) {
  Workspace& workspace = state_->workspace;
  StateCopier copier;
  const Values copies = copier.copy(arguments);
  try_out(nullptr, [&] {
    workspace.is_preparing = can_recycle_results(entry.graph());
    for (int trial = 0; trial < kMostTrialCalls; ++trial) {
      const size_t bindings = workspace.statistics.bindings;
      try {
        call(entry, copies);
      } catch (const Error&) {
        if (trial == 0) throw;
        break;  // the model may well refuse to take the same input twice
      }
      if (trial > 0 && workspace.statistics.bindings == bindings) break;
    }
  });
  copier.unshare_written();
}

void Session::try_out(Recorder* recorder, FunctionRef<void()> calls) {
  if (state_->is_busy) fail("{}", kSessionBusy);
  Workspace& workspace = state_->workspace;
  StateCopier saver;
  const StateCopier saved_constants = state_->own_constants.followed_by(saver);
  const std::mt19937_64 saved_engine = ops::random_engine();
  std::exception_ptr failure;
  workspace.recorder = recorder;
  try {
    calls();
  } catch (...) {
    failure = std::current_exception();
  }
  workspace.recorder = nullptr;
  workspace.is_preparing = false;
  const Budget::Respite respite;
  state_->own_constants.restore(saved_constants);
  ops::random_engine() = saved_engine;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace rl::runtime
