// Turns what the scheduler and the interpreter worked on into the steps of a trace.
#pragma once

#include "runtime/schedule.h"
#include "runtime/trace.h"

namespace rl::runtime {

// Fills in the steps, the buffers and the arena's size.
BoundPlan describe_schedule(const Schedule& schedule, const ScheduleNotes& notes,
                            ir::ShapeContext::Evaluation& evaluation);

Step describe_instruction(const interp::Instruction& instruction, const Values& arguments,
                          const Values& results);
// Whether an instruction's step was described for tensors like these.
bool has_operands(const Step& step, const Values& arguments, const Values& results);

}  // namespace rl::runtime
