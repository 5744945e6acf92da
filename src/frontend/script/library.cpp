// Functions that are TorchScript over operators, and are expanded where they are called. A name in
// torch.nn.functional that is not here is the operator of that name.
#include <map>

#include "frontend/script/lowerer.h"

namespace rl::script {
namespace {

// What operators meant in archives up to a version. It is apart, since loading a model may need it.
constexpr std::string_view kOlderMeanings = R"py(
class v3:
  def div(self, other):
    if self.is_floating_point() or other.is_floating_point():
      return torch.div(self, other)
    return torch.div(self, other, rounding_mode="trunc")
  def div_(self, other):
    if self.is_floating_point() or other.is_floating_point():
      return torch.div_(self, other)
    return torch.div_(self, other, rounding_mode="trunc")
  def div_number(self, other: number):
    if self.is_floating_point() or isinstance(other, float):
      return torch.div(self, other)
    return torch.div(self, other, rounding_mode="trunc")
  def div__number(self, other: number):
    if self.is_floating_point() or isinstance(other, float):
      return torch.div_(self, other)
    return torch.div_(self, other, rounding_mode="trunc")
class v4:
  def full(size: List[int], fill_value: number, *, dtype: Optional[int] = None, layout: Optional[int] = None,
           device: Optional[Device] = None, pin_memory: Optional[bool] = None):
    return torch.full(size, fill_value, dtype=torch.float32 if dtype is None else dtype)
class v7:
  def linspace(start: number, end: number, steps: Optional[int] = None, *, dtype: Optional[int] = None,
               layout: Optional[int] = None, device: Optional[Device] = None, pin_memory: Optional[bool] = None):
    return torch.linspace(start, end, 100 if steps is None else steps, dtype=dtype)
class v8:
  def logspace(start: number, end: number, steps: Optional[int] = None, base: float = 10.0, *,
               dtype: Optional[int] = None, layout: Optional[int] = None, device: Optional[Device] = None,
               pin_memory: Optional[bool] = None):
    return torch.logspace(start, end, 100 if steps is None else steps, base, dtype=dtype)
)py";

constexpr std::string_view kFunctions = R"py(
class indexing:
  def dimensions(index):
    return index.dim() if index.dtype == torch.bool or index.dtype == torch.uint8 else 1

class objects:
  def sort(items, reverse: bool = False):
    for i in range(1, len(items)):
      item = items.pop(i)
      low, high = 0, i
      while low < high:
        middle = (low + high) // 2
        if items[middle] < item if reverse else item < items[middle]:
          high = middle
        else:
          low = middle + 1
      items.insert(low, item)

class functional:
  def relu(input, inplace: bool = False):
    return torch.relu_(input) if inplace else torch.relu(input)
  def relu6(input, inplace: bool = False):
    return torch.relu6_(input) if inplace else torch.relu6(input)
  def silu(input, inplace: bool = False):
    return torch.silu_(input) if inplace else torch.silu(input)
  def mish(input, inplace: bool = False):
    return torch.mish_(input) if inplace else torch.mish(input)
  def selu(input, inplace: bool = False):
    return torch.selu_(input) if inplace else torch.selu(input)
  def hardswish(input, inplace: bool = False):
    return torch.hardswish_(input) if inplace else torch.hardswish(input)
  def hardsigmoid(input, inplace: bool = False):
    return torch.hardsigmoid_(input) if inplace else torch.hardsigmoid(input)
  def elu(input, alpha: float = 1.0, inplace: bool = False):
    return torch.elu_(input, alpha) if inplace else torch.elu(input, alpha)
  def celu(input, alpha: float = 1.0, inplace: bool = False):
    return torch.celu_(input, alpha) if inplace else torch.celu(input, alpha)
  def leaky_relu(input, negative_slope: float = 0.01, inplace: bool = False):
    return torch.leaky_relu_(input, negative_slope) if inplace else torch.leaky_relu(input, negative_slope)
  def hardtanh(input, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False):
    return torch.hardtanh_(input, min_val, max_val) if inplace else torch.hardtanh(input, min_val, max_val)
  def threshold(input, threshold: float, value: float, inplace: bool = False):
    return torch.threshold_(input, threshold, value) if inplace else torch.threshold(input, threshold, value)
  def logsigmoid(input):
    return torch.log_sigmoid(input)
  def softsign(input):
    return input / (input.abs() + 1)
  def tanhshrink(input):
    return input - input.tanh()
  def softmin(input, dim: int, dtype: Optional[int] = None):
    return torch.softmax(-input, dim, dtype)

  def dropout(input, p: float = 0.5, training: bool = True, inplace: bool = False):
    return torch.dropout_(input, p, training) if inplace else torch.dropout(input, p, training)
  def dropout2d(input, p: float = 0.5, training: bool = True, inplace: bool = False):
    return torch.feature_dropout_(input, p, training) if inplace else torch.feature_dropout(input, p, training)
  def embedding(input, weight, padding_idx: Optional[int] = None):
    return torch.embedding(weight, input, -1 if padding_idx is None else padding_idx)
  def batch_norm(input, running_mean: Optional[Tensor], running_var: Optional[Tensor],
                 weight: Optional[Tensor] = None, bias: Optional[Tensor] = None, training: bool = False,
                 momentum: float = 0.1, eps: float = 1e-5):
    return torch.batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, False)
  def instance_norm(input, running_mean: Optional[Tensor] = None, running_var: Optional[Tensor] = None,
                    weight: Optional[Tensor] = None, bias: Optional[Tensor] = None,
                    use_input_stats: bool = True, momentum: float = 0.1, eps: float = 1e-5):
    return torch.instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps,
                               False)
  def normalize(input, p: float = 2.0, dim: int = 1, eps: float = 1e-12):
    return input / torch.linalg_vector_norm(input, p, [dim], True).clamp_min(eps)

  def mse_loss(input, target, reduction: str = "mean"):
    return loss.reduce((input - target) ** 2, reduction)
  def l1_loss(input, target, reduction: str = "mean"):
    return loss.reduce((input - target).abs(), reduction)
  def smooth_l1_loss(input, target, *, reduction: str = "mean", beta: float = 1.0):
    return loss.reduce(torch.smooth_l1_loss(input, target, 0, beta), reduction)
  def huber_loss(input, target, reduction: str = "mean", delta: float = 1.0):
    return loss.reduce(torch.huber_loss(input, target, 0, delta), reduction)
  def binary_cross_entropy(input, target, weight: Optional[Tensor] = None, *, reduction: str = "mean"):
    return loss.reduce(torch.binary_cross_entropy(input, target, weight, 0), reduction)
  def binary_cross_entropy_with_logits(input, target, weight: Optional[Tensor] = None, *, reduction: str = "mean",
                                       pos_weight: Optional[Tensor] = None):
    return loss.reduce(torch.binary_cross_entropy_with_logits(input, target, weight, pos_weight, 0), reduction)
  def kl_div(input, target, *, reduction: str = "mean", log_target: bool = False):
    losses = torch.kl_div(input, target, 0, log_target=log_target)
    return losses.sum() / input.size(0) if reduction == "batchmean" else loss.reduce(losses, reduction)
  def nll_loss(input, target, weight: Optional[Tensor] = None, *, ignore_index: int = -100, reduction: str = "mean"):
    return torch.nll_loss_nd(input, target, weight, ["none", "mean", "sum"].index(reduction), ignore_index)
  def cross_entropy(input, target, weight: Optional[Tensor] = None, *, ignore_index: int = -100,
                    reduction: str = "mean", label_smoothing: float = 0.0):
    code = ["none", "mean", "sum"].index(reduction)
    return torch.cross_entropy_loss(input, target, weight, code, ignore_index, label_smoothing)

  def grid_sample(input, grid, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False):
    return torch.grid_sampler(input, grid, ["bilinear", "nearest", "bicubic"].index(mode),
                              ["zeros", "border", "reflection"].index(padding_mode), align_corners)
  def affine_grid(theta, size: List[int], align_corners: bool = False):
    return torch.affine_grid_generator(theta, size, align_corners)
  def max_unpool2d(input, indices, kernel_size: BroadcastingList2[int], stride: BroadcastingList2[int] = [],
                   padding: BroadcastingList2[int] = [0, 0]):
    return pool.undo(input, indices, kernel_size, stride, padding)
  def max_unpool3d(input, indices, kernel_size: BroadcastingList3[int], stride: BroadcastingList3[int] = [],
                   padding: BroadcastingList3[int] = [0, 0, 0]):
    return pool.undo(input, indices, kernel_size, stride, padding)

  def unfold(input, kernel_size: BroadcastingList2[int], dilation: BroadcastingList2[int] = [1, 1],
             padding: BroadcastingList2[int] = [0, 0], stride: BroadcastingList2[int] = [1, 1]):
    return torch.im2col(input, kernel_size, dilation, padding, stride)
  def fold(input, output_size: BroadcastingList2[int], kernel_size: BroadcastingList2[int],
           dilation: BroadcastingList2[int] = [1, 1], padding: BroadcastingList2[int] = [0, 0],
           stride: BroadcastingList2[int] = [1, 1]):
    return torch.col2im(input, output_size, kernel_size, dilation, padding, stride)
  def adaptive_max_pool1d(input, output_size: BroadcastingList1[int]):
    return torch.adaptive_max_pool1d(input, output_size)[0]
  def adaptive_max_pool2d(input, output_size: BroadcastingList2[int]):
    return torch.adaptive_max_pool2d(input, output_size)[0]

  def interpolate(input, size: Union[int, List[int], None] = None,
                  scale_factor: Union[float, List[float], None] = None, mode: str = "nearest",
                  align_corners: Optional[bool] = None, recompute_scale_factor: Optional[bool] = None,
                  antialias: bool = False):
    dims = input.dim() - 2
    sizes = [size] * dims if isinstance(size, int) else size
    scales = [scale_factor] * dims if isinstance(scale_factor, float) else scale_factor
    recompute = False if recompute_scale_factor is None else recompute_scale_factor
    return ops.relight.interpolate(input, sizes, scales, mode, align_corners, recompute, antialias)

class pool:
  def undo(input, indices, kernel: List[int], stride: List[int], padding: List[int]):
    steps = stride if len(stride) > 0 else kernel
    sizes = [(input.size(i - len(kernel)) - 1) * steps[i] + kernel[i] - 2 * padding[i] for i in range(len(kernel))]
    return ops.relight.unpool(input, indices, sizes)

class loss:
  def reduce(losses, reduction: str):
    if reduction == "mean":
      return losses.mean()
    if reduction == "sum":
      return losses.sum()
    assert reduction == "none", "the reduction must be 'mean', 'sum' or 'none', not '{}'".format(reduction)
    return losses
)py";

// Each class of the source is a group of functions, which are named "group.function".
class Library {
 public:
  explicit Library(std::string_view source)
      : context_{nullptr, std::make_shared<ir::Source>(ir::Source{"<library>", std::string(source)})},
        groups_(parse_statements(context_.source, whole(*context_.source))) {
    for (const Stmt& group : groups_) {
      for (const Stmt& function : group.body) {
        functions_[text("{}.{}", group.name, function.name)] = {&context_, function.def.get(),
                                                                signature(context_, *function.def, nullptr)};
      }
    }
  }

  const LibraryFunction* find(std::string_view name) const {
    const auto found = functions_.find(name);
    return found == functions_.end() ? nullptr : &found->second;
  }

 private:
  Context context_;
  Stmts groups_;
  std::map<std::string, LibraryFunction, std::less<>> functions_;
};

}  // namespace

const LibraryFunction* find_library_function(std::string_view name) {
  if (name.starts_with('v')) {
    static const Library older_meanings(kOlderMeanings);
    return older_meanings.find(name);
  }
  static const Library functions(kFunctions);
  return functions.find(name);
}

}  // namespace rl::script
