// A lazy graph: its nodes, and the counts that decide when each buffer and each node goes.
#pragma once

#include <mutex>

#include "lazy/node.h"
#include "lazy/parameters.h"
#include "lazy/plans.h"

namespace rl::lazy {

// Everything but let_go() needs a Lock.
class Graph final : public Counted {
 public:
  // Lets threads take turns. Throws if this thread is inside one of the graph's plans, as a custom operator
  // is.
  class Lock {
   public:
    explicit Lock(Graph& graph);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    Graph& graph_;
    std::unique_lock<std::recursive_mutex> lock_;
  };

  Graph() = default;
  ~Graph() override;

  // Links the operation to the sources of its edges. Its results must be added next.
  Operation& add(std::unique_ptr<Operation> operation);
  // The variable has one holder, which the caller owns. A leaf and what is born finished come with a value.
  Variable& add_result(Operation& producer, DType dtype, const Sizes& sizes, Tensor value = {});

  void hold(Variable& variable);
  // From any thread. It never waits: if the graph is in use, its user finishes the job.
  void let_go(Variable& variable) noexcept;

  // Marks the operation and its results as finished. The counts follow at settle().
  void finish(Operation& operation);
  // Passes every crossing of zero on, and frees what that allows.
  void settle();

  // Runs `body`, during which no node changes.
  void frozen(FunctionRef<void()> body);

  Node* oldest() const { return oldest_; }
  int64_t next_id() const { return next_id_; }
  uint64_t new_mark() { return ++last_mark_; }
  std::span<Variable* const> unfinished_held() const { return unfinished_held_; }

  // What is left to compute, and the bytes of the leaves that it holds on to.
  struct Backlog {
    int64_t operations = 0;
    int64_t leaf_bytes = 0;
  };
  const Backlog& backlog() const { return backlog_; }

  // The last sync that the backlog forced.
  struct Flush {
    size_t site = 0;
    Backlog left_over;  // if it failed
  };

  Flush last_flush;
  Plans plans;
  Parameters parameters;
  bool checks_at_sync = false;

 private:
  void adopt(Node& node);
  void link(Edge& edge, Node& to);
  void change(Node& node, int32_t Counts::* count, int32_t amount);
  void enqueue(Node& node);
  void drop_holder(Variable& variable);
  void release_deferred();

  void update(Node& node);
  void give_forward(Node& node);
  void give_pending(Node& node, bool gives);
  void give_saved(Node& node);
  void set_saved(bool& is_given, bool gives, Node& receiver);
  void cut_inputs(Node& node);
  void list_if_unfinished(Variable& variable);
  void destroy(Node& node);

  std::recursive_mutex mutex_;
  bool is_frozen_ = false;
  std::mutex deferred_mutex_;
  std::vector<Variable*> deferred_;
  std::atomic<bool> has_deferred_ = false;

  Node* oldest_ = nullptr;
  Node* newest_ = nullptr;
  int64_t next_id_ = 0;
  uint64_t last_mark_ = 0;
  std::vector<Node*> queue_;
  std::vector<Variable*> unfinished_held_;
  Backlog backlog_;
};

}  // namespace rl::lazy
