#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/value.h"
#include "ir/unit.h"
#include "runtime/statistics.h"

namespace rl::runtime {

struct Options {
  int threads = 1;
  bool optimize = true;  // without it, the interpreter runs everything
};

// A method, compiled for the instance at one path. Its session owns it.
class Entry;
class Recorder;

// One instance of a model: its attributes, its plans and its arena. It serves one thread at a time.
class Session {
 public:
  Session(std::shared_ptr<ir::Unit> unit, Value root, Options options);
  ~Session();

  ir::Unit& unit() const;
  const Value& root() const;
  const Options& options() const;

  // Shares weights and compiled code with this session, and has its own copy of the state.
  std::unique_ptr<Session> clone() const;
  std::unique_ptr<Session> clone(Options options) const;

  // `path` names the receiver in scopes and errors; it is empty for the root.
  Entry& entry(const ir::Function& method, const std::string& path);
  // For a graph that is inlined already. The entry and its plans are the caller's, to drop before the
  // session.
  std::shared_ptr<Entry> entry(std::unique_ptr<ir::Graph> graph);
  // Lives as long as the session.
  const ir::Graph& inlined_graph(const Entry& entry) const;

  // `arguments` has one value for each parameter, the receiver first, of the right types.
  // Once a call with these sizes has been prepared, it allocates nothing, provided that the results of
  // earlier calls have been dropped. Throws if another thread is in this session.
  Value call(Entry& entry, std::span<const Value> arguments);
  // Compiles and allocates for such a call, and leaves the state and the arguments as they are.
  void prepare(Entry& entry, std::span<const Value> arguments);

  // For calls on copies of the state: afterwards, undoes their writes to the program's constants, and
  // their draws of random numbers. The recorder, if any, watches them.
  void try_out(Recorder* recorder, FunctionRef<void()> calls);

  Statistics statistics() const;

 private:
  friend class Entry;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rl::runtime
