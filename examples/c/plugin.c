// A plugin that gives models torch.ops.myops.cube.
//
//   cc -shared -fPIC plugin.c $(pkg-config --cflags --libs relight) -o libmyops.so
//   relight run model.pt x.npy --plugin libmyops.so
#include <relight/c_api.h>
#include <stddef.h>

enum { kMaxRank = 8 };

static relight_status like_input(void* context, relight_value* const* arguments, int64_t count,
                                 relight_shapes* results) {
  int64_t rank;
  int64_t shape[kMaxRank];
  relight_status status = relight_tensor_rank(arguments[0], &rank);
  if (!status && rank > kMaxRank) status = relight_fail("the input has too many axes");
  if (!status) status = relight_tensor_shape(arguments[0], shape, rank);
  return status ? status : relight_shapes_add(results, RELIGHT_FLOAT32, shape, rank);
}

static relight_status cube(void* context, relight_value* const* arguments, int64_t count,
                           relight_value* const* results, int64_t result_count) {
  int64_t numel;
  const void* input;
  void* output;
  relight_status status = relight_tensor_numel(arguments[0], &numel);
  if (!status) status = relight_tensor_data(arguments[0], RELIGHT_FLOAT32, &input);
  if (!status) status = relight_tensor_mutable_data(results[0], RELIGHT_FLOAT32, &output);
  if (status) return status;
  const float* x = input;
  float* y = output;
  for (int64_t i = 0; i < numel; ++i) y[i] = x[i] * x[i] * x[i];
  return RELIGHT_OK;
}

void relight_register_operators(void) {
  relight_register_kernel("myops::cube(Tensor x) -> Tensor", like_input, cube, NULL);
}
