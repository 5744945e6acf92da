// Loss functions. A reduction is 0 for none, 1 for the mean and 2 for the sum.
#include "ops/table.h"

namespace rl::ops {
namespace {

// `body` leaves the unreduced loss in `loss`.
void declare_loss(Table& table, std::string_view head, std::string_view body) {
  table.composite(text("aten::{} -> Tensor", head),
                  text("{}\n    return ops.relight.reduced(loss, reduction)", body));
}

void declare_regression(Table& table) {
  declare_loss(table, "mse_loss(Tensor self, Tensor target, int reduction=1)", R"(
    loss = (self - target).square())");
  declare_loss(table, "l1_loss(Tensor self, Tensor target, int reduction=1)", R"(
    loss = (self - target).abs())");
  declare_loss(table, "smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.)", R"(
    if beta < 0.0:
        raise RuntimeError("beta cannot be negative, found {}".format(beta))
    error = self - target
    loss = error.abs() - 0.5 * beta
    if beta > 0.0:
        loss = torch.where(error.abs() < beta, error * error * 0.5 / beta, loss))");
  declare_loss(table, "huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.)", R"(
    if delta <= 0.0:
        raise RuntimeError("delta must be positive, found {}".format(delta))
    error = self - target
    loss = torch.where(error.abs() < delta, error * error * 0.5, (error.abs() - 0.5 * delta) * delta))");
}

void declare_likelihoods(Table& table) {
  declare_loss(table,
               "binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1)", R"(
    if not bool(((self >= 0) & (self <= 1) & (target >= 0) & (target <= 1)).all()):
        raise RuntimeError("the input and the target must be from 0 to 1")
    chances = target.reshape(self.size())
    failure = torch.log1p(-self.masked_fill(self == 1, 0)).masked_fill(self == 1, -100)
    success = self.masked_fill(self == 0, 1).log().masked_fill(self == 0, -100).clamp_min(-100)
    loss = (chances - 1) * failure - chances * success
    if weight is not None:
        loss = loss * weight)");
  declare_loss(
      table,
      "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, int reduction=1)",
      R"(
    positive = torch.log_sigmoid(self)
    if pos_weight is not None:
        positive = positive * ((pos_weight - 1) * target + 1)
    loss = (1 - target) * self - positive
    if weight is not None:
        loss = loss * weight
    loss = loss.to(target.dtype))");
  declare_loss(table, "kl_div(Tensor self, Tensor target, int reduction=1, *, bool log_target=False)", R"(
    loss = target.exp() * (target - self) if log_target else torch.xlogy(target, target) - target * self)");
  declare_loss(
      table,
      "poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction)",
      R"(
    loss = input.exp() - target * input if log_input else input - target * torch.log(input + eps)
    if full:
        stirling = target * target.log() - target + 0.5 * torch.log(6.283185307179586 * target)
        loss = loss + stirling.masked_fill(target <= 1, 0))");
}

void declare_pair_margins(Table& table) {
  declare_loss(table, "soft_margin_loss(Tensor self, Tensor target, int reduction=1)", R"(
    loss = torch.log1p(torch.exp(-self * target)).to(self.dtype))");
  declare_loss(table, "hinge_embedding_loss(Tensor self, Tensor target, float margin=1., int reduction=1)",
               R"(
    loss = torch.where(target != 1, (margin - self).clamp_min(0), 0) + torch.where(target != -1, self, 0))");
  declare_loss(
      table,
      "margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int reduction=1)",
      R"(
    loss = (target * (input2 - input1) + margin).clamp_min(0))");
  declare_loss(
      table,
      "cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int reduction=1)",
      R"(
    if target.dim() > 1 or input1.dim() != target.dim() + 1 or input2.dim() != input1.dim():
        raise RuntimeError("inputs of shapes {} and {} do not fit a target of shape {}".format(
            input1.size(), input2.size(), target.size()))
    squares = ((input1 * input1).sum(-1) + 1e-12) * ((input2 * input2).sum(-1) + 1e-12)
    cosine = (input1 * input2).sum(-1) / squares.sqrt()
    loss = torch.where(target == 1, 1 - cosine, 0) + torch.where(target == -1, (cosine - margin).clamp_min(0), 0))");
  declare_loss(
      table,
      "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1., float p=2., float eps=9.9999999999999995e-07, bool swap=False, int reduction=1)",
      R"(
    apart = torch.pairwise_distance(anchor, negative, p, eps)
    if swap:
        apart = torch.minimum(apart, torch.pairwise_distance(positive, negative, p, eps))
    loss = (margin + torch.pairwise_distance(anchor, positive, p, eps) - apart).clamp_min(0))");
}

void declare_class_margins(Table& table) {
  declare_loss(
      table,
      "multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, int reduction=1)",
      R"(
    rows = torch.atleast_2d(self)
    if self.dim() > 2 or target.numel() != rows.size(0) or float(p) not in [1.0, 2.0]:
        raise RuntimeError("expected one target for each row of {}, and p of 1 or 2".format(self.size()))
    classes = target.reshape([rows.size(0), 1])
    excess = (rows - rows.gather(1, classes) + margin).clamp_min(0).pow(p).scatter(1, classes, 0)
    if weight is not None:
        excess = excess * weight.reshape([rows.size(1)])[classes]
    loss = excess.mean(1).view_as(target))");
  declare_loss(table, "multilabel_margin_loss(Tensor self, Tensor target, int reduction=1)", R"(
    rows, labels = torch.atleast_2d(self), torch.atleast_2d(target)
    if self.dim() > 2 or labels.size() != rows.size():
        raise RuntimeError("a target of shape {} does not fit an input of shape {}".format(target.size(), self.size()))
    listed = (labels < 0).cumsum(1) == 0
    classes = torch.where(listed, labels, 0)
    is_other = torch.zeros_like(classes).scatter_add(1, classes, listed.to(classes.dtype)) == 0
    excess = (1 - rows.gather(1, classes).unsqueeze(2) + rows.unsqueeze(1)).clamp_min(0)
    loss = torch.where(listed.unsqueeze(2) & is_other.unsqueeze(1), excess, 0).sum(1).mean(1).view(self.size()[:-1]))");
}

// Classes lie along axis 1, or along the only axis.
void declare_classification(Table& table) {
  table.composite("relight::by_class(Tensor scores, Tensor? weight) -> Tensor", R"(
    if weight is None:
        return scores
    return scores * weight.reshape([scores.size(min(scores.dim() - 1, 1))] + [1] * (scores.dim() - 2)))");
  table.composite(
      "relight::class_loss(Tensor logs, Tensor target, Tensor? weight, int reduction, int ignore_index, float smoothing) -> Tensor",
      R"(
    axis = min(logs.dim() - 1, 1)
    labels = target.squeeze() if axis == 0 else target
    if labels.size() != logs.size()[:axis] + logs.size()[axis + 1:] or labels.is_floating_point():
        raise RuntimeError("an input of shape {} needs integer classes to match, not a target of shape {}".format(
            logs.size(), target.size()))
    kept = labels != ignore_index
    classes = torch.where(kept, labels, 0).to(4)
    weighted = ops.relight.by_class(logs, weight)
    loss = -weighted.gather(axis, classes.unsqueeze(axis)).squeeze(axis)
    if smoothing > 0.0:
        loss = loss * (1.0 - smoothing) - weighted.mean(axis) * smoothing
    loss = torch.where(kept, loss, 0)
    if reduction != 1:
        return ops.relight.reduced(loss, reduction)
    return loss.sum() / (kept if weight is None else torch.where(kept, weight.take(classes), 0)).sum())");
  const char* parameters =
      "Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt ignore_index=-100";
  table
      .composite(text("aten::nll_loss({}) -> Tensor", parameters),
                 "return ops.relight.class_loss(self, target, weight, reduction, ignore_index, 0.0)")
      .alias("aten::nll_loss2d")
      .alias("aten::nll_loss_nd");
  table.composite(text("aten::cross_entropy_loss({}, float label_smoothing=0.) -> Tensor", parameters), R"(
    axis = min(self.dim() - 1, 1)
    logs = self.log_softmax(axis)
    if target.size() != self.size() or not target.is_floating_point():
        return ops.relight.class_loss(logs, target, weight, reduction, ignore_index, label_smoothing)
    chances = target * (1.0 - label_smoothing) + label_smoothing / self.size(axis) if label_smoothing > 0.0 else target
    return ops.relight.reduced(-ops.relight.by_class(logs * chances, weight).sum(axis), reduction))");
}

// A path's states are the target's labels, with a blank before, between and after them.
void declare_ctc(Table& table) {
  table.composite(
      "relight::ctc(Tensor logs, Tensor targets, Tensor frames, Tensor lengths, int blank) -> Tensor", R"(
    batch, longest, never = logs.size(1), int(lengths.max()), -float("inf")
    if frames.size() != [batch] or lengths.size() != [batch] or bool(((frames < 0) | (frames > logs.size(0))).any()):
        raise RuntimeError("the lengths do not fit log_probs of shape {}".format(logs.size()))
    used = torch.arange(longest) < lengths.unsqueeze(1)
    listed = targets if targets.dim() == 1 else targets.narrow(1, 0, longest).masked_select(used)
    states = torch.full([batch, 2 * longest + 1], blank, dtype=4)
    states[:, 1::2] = states[:, 1::2].masked_scatter(used, listed.to(4))
    may_skip = states != torch.pad(states, [2, 0])[:, :-2]
    paths = torch.pad(logs.new_zeros([batch, 1]), [0, 2 * longest], "constant", never)
    for frame in range(int(frames.max())):
        earlier = torch.pad(paths, [2, 0], "constant", never)
        arrivals = torch.stack([paths, earlier[:, 1:-1], torch.where(may_skip, earlier[:, :-2], never)])
        paths = torch.where(frames.unsqueeze(1) > frame, arrivals.logsumexp(0) + logs[frame].gather(1, states), paths)
    ends = 2 * lengths.unsqueeze(1) + torch.arange(2)
    return -torch.pad(paths, [1, 0], "constant", never).gather(1, ends).logsumexp(1))");
  const char* schema =
      "aten::ctc_loss.{0}(Tensor log_probs, Tensor targets, {1} input_lengths, {1} target_lengths, int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor";
  table.composite(text(schema, "IntList", "int[]"), R"(
    frames, lengths = torch.tensor(input_lengths, dtype=4), torch.tensor(target_lengths, dtype=4)
    return torch.ctc_loss(log_probs, targets, frames, lengths, blank, reduction, zero_infinity))");
  table.composite(text(schema, "Tensor", "Tensor"), R"(
    logs = log_probs if log_probs.dim() == 3 else log_probs.unsqueeze(1)
    lengths = target_lengths.flatten().to(4)
    loss = ops.relight.ctc(logs, targets, input_lengths.flatten(), lengths, blank)
    if zero_infinity:
        loss = loss.masked_fill(loss.isposinf(), 0)
    if reduction == 1:
        loss = loss / lengths.clamp_min(1)
    return ops.relight.reduced(loss.view(log_probs.size()[1:-1]), reduction))");
}

}  // namespace

void declare_losses(Table& table) {
  table.composite("relight::reduced(Tensor loss, int reduction) -> Tensor", R"(
    if reduction == 0:
        return loss
    return loss.mean() if reduction == 1 else loss.sum())");
  declare_regression(table);
  declare_likelihoods(table);
  declare_pair_margins(table);
  declare_class_margins(table);
  declare_classification(table);
  declare_ctc(table);
}

}  // namespace rl::ops
