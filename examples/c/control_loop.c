// Swings a pendulum under a policy that maps its angle and speed, [1, 2], to a torque, [1, 1].
//
//   cc control_loop.c $(pkg-config --cflags --libs relight) -lm -o control_loop
//   ./control_loop policy.pt
#include <math.h>
#include <relight/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(relight_status status) {
  if (status == RELIGHT_OK) return;
  fprintf(stderr, "error: %s\n", relight_last_error());
  exit(1);
}

static relight_method* load_policy(const char* path) {
  relight_options* options;
  relight_module* model;
  relight_method* forward;
  check(relight_options_create(&options));
  check(relight_options_set_threads(options, 1));
  check(relight_module_load(path, options, &model));
  check(relight_module_set_training(model, 0));
  check(relight_module_method(model, "forward", &forward));
  relight_options_free(options);
  relight_module_free(model);  // the method keeps the model alive
  return forward;
}

static relight_value* borrow_row(float* row, int64_t length) {
  const int64_t shape[] = {1, length};
  relight_value* tensor;
  check(relight_tensor_borrow(row, RELIGHT_FLOAT32, shape, NULL, 2, NULL, NULL, &tensor));
  return tensor;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: control_loop MODEL\n", stderr);
    return 2;
  }
  const float period = 0.02F;
  float state[] = {0.5F, 0};
  float torque;
  relight_method* policy = load_policy(argv[1]);
  relight_value* input = borrow_row(state, 2);
  relight_value* output = borrow_row(&torque, 1);
  check(relight_method_prepare(policy, &input, 1, NULL));

  // Relight allocates nothing in this loop.
  for (int step = 0; step < 100; ++step) {
    check(relight_method_run_into(policy, &input, 1, &output, 1));
    state[1] += period * (torque - 9.81F * sinf(state[0]));
    state[0] += period * state[1];
    printf("%.6f %.6f\n", state[0], torque);
  }

  relight_value_free(input);
  relight_value_free(output);
  relight_method_free(policy);
  return 0;
}
