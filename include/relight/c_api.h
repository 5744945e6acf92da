// Relight's C interface, for C99, C++ and any language that calls C. A later release only adds to it.
//
// - A function that can fail returns a status, and relight_last_error() then gives the cause.
// - Results come last. Each handle among them is new, and yours to free. After a failure it is null.
// - Arguments stay yours. A handle keeps alive whatever it needs, so handles may be freed in any order.
// - An array is followed by its length, and may be null if that is zero. Any other null pointer is an
//   error, unless a comment allows it.
// - Names and paths end in a zero byte. A flag is zero for false.
#ifndef RELIGHT_C_API_H
#define RELIGHT_C_API_H

#include <stdint.h>

#if defined(__GNUC__)
#define RELIGHT_C_API __attribute__((visibility("default")))
#else
#define RELIGHT_C_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// An argument, a result or an attribute: a tensor, a number, a string, a container or an object.
typedef struct relight_value relight_value;
// A model, one of its submodules, or an instance of another TorchScript class.
typedef struct relight_module relight_module;
// A method of one instance.
typedef struct relight_method relight_method;
typedef struct relight_options relight_options;
typedef struct relight_limits relight_limits;

// These do nothing to a null handle.
RELIGHT_C_API void relight_value_free(relight_value* value);
RELIGHT_C_API void relight_module_free(relight_module* module);
RELIGHT_C_API void relight_method_free(relight_method* method);
RELIGHT_C_API void relight_options_free(relight_options* options);
RELIGHT_C_API void relight_limits_free(relight_limits* limits);

// "0.1.0"
RELIGHT_C_API const char* relight_version(void);

// ---- Errors

// Anything but RELIGHT_OK is a failure. A later release may tell more kinds apart.
typedef int32_t relight_status;
enum {
  RELIGHT_OK = 0,
  RELIGHT_FAILED = 1,
  RELIGHT_MISUSED = 2,  // a null pointer, or a length or a limit that is negative or does not fit
  // A limit ended the work. The model can be called again; its state is as the call left it.
  RELIGHT_TIMED_OUT = 3,
  RELIGHT_OVER_MEMORY_LIMIT = 4,
  RELIGHT_CANCELLED = 5
};

// The message of this thread's last failure, or "". It is valid until the next one.
RELIGHT_C_API const char* relight_last_error(void);

// ---- Values

typedef int32_t relight_kind;
enum {
  RELIGHT_KIND_NONE = 0,
  RELIGHT_KIND_BOOL = 1,
  RELIGHT_KIND_INT = 2,
  RELIGHT_KIND_FLOAT = 3,
  RELIGHT_KIND_COMPLEX = 4,
  RELIGHT_KIND_STRING = 5,
  RELIGHT_KIND_DEVICE = 6,  // reads as a string; the string "cpu" passes for one
  RELIGHT_KIND_TENSOR = 7,
  RELIGHT_KIND_LIST = 8,
  RELIGHT_KIND_TUPLE = 9,
  RELIGHT_KIND_DICT = 10,
  RELIGHT_KIND_OBJECT = 11,
  RELIGHT_KIND_OPAQUE = 12  // can only be handed back
};

RELIGHT_C_API relight_status relight_value_none(relight_value** result);
RELIGHT_C_API relight_status relight_value_bool(int32_t flag, relight_value** result);
RELIGHT_C_API relight_status relight_value_int(int64_t number, relight_value** result);
RELIGHT_C_API relight_status relight_value_float(double number, relight_value** result);
RELIGHT_C_API relight_status relight_value_complex(double real, double imaginary, relight_value** result);
RELIGHT_C_API relight_status relight_value_string(const char* bytes, int64_t length, relight_value** result);
RELIGHT_C_API relight_status relight_value_list(relight_value* const* items, int64_t count,
                                                relight_value** result);
RELIGHT_C_API relight_status relight_value_tuple(relight_value* const* items, int64_t count,
                                                 relight_value** result);
RELIGHT_C_API relight_status relight_value_dict(relight_value* const* keys, relight_value* const* items,
                                                int64_t count, relight_value** result);
RELIGHT_C_API relight_status relight_value_module(relight_module* module, relight_value** result);
// Another handle to the same value.
RELIGHT_C_API relight_status relight_value_share(relight_value* value, relight_value** result);

RELIGHT_C_API relight_status relight_value_kind(relight_value* value, relight_kind* result);
// The items of a list, a tuple or a dict, or the bytes of a string.
RELIGHT_C_API relight_status relight_value_length(relight_value* value, int64_t* result);

// Each of these fails on another kind, except that a number may be read as a wider one.
RELIGHT_C_API relight_status relight_value_to_bool(relight_value* value, int32_t* result);
RELIGHT_C_API relight_status relight_value_to_int(relight_value* value, int64_t* result);
RELIGHT_C_API relight_status relight_value_to_float(relight_value* value, double* result);
RELIGHT_C_API relight_status relight_value_to_complex(relight_value* value, double* real, double* imaginary);
RELIGHT_C_API relight_status relight_value_to_module(relight_value* value, relight_module** result);
// Copies the bytes and then a zero, so `capacity` must exceed the length.
RELIGHT_C_API relight_status relight_value_to_string(relight_value* value, char* bytes, int64_t capacity);
// Unpacks a list or a tuple, which must have `count` items.
RELIGHT_C_API relight_status relight_value_to_items(relight_value* value, relight_value** items,
                                                    int64_t count);
// The same for a dict, in the order of insertion.
RELIGHT_C_API relight_status relight_value_to_entries(relight_value* value, relight_value** keys,
                                                      relight_value** items, int64_t count);

// ---- Tensors, which are values. Contiguous means that the last axis varies fastest, with no gaps.

// The numbers are PyTorch's, so each is also what a method expects as an int for a dtype.
typedef int32_t relight_dtype;
enum {
  RELIGHT_UINT8 = 0,
  RELIGHT_INT8 = 1,
  RELIGHT_INT16 = 2,
  RELIGHT_INT32 = 3,
  RELIGHT_INT64 = 4,
  RELIGHT_FLOAT16 = 5,
  RELIGHT_FLOAT32 = 6,
  RELIGHT_FLOAT64 = 7,
  RELIGHT_COMPLEX64 = 9,
  RELIGHT_COMPLEX128 = 10,
  RELIGHT_BOOL = 11,
  RELIGHT_BFLOAT16 = 15
};

RELIGHT_C_API relight_status relight_tensor_zeros(relight_dtype dtype, const int64_t* shape, int64_t rank,
                                                  relight_value** result);

// Shows your memory, which must stay valid while a tensor is over it: a model may store its argument.
// `strides` count elements, and may be null for contiguous memory. `release` may be null. It gets `context`
// when the last such tensor is gone, on any thread, and never after a failure.
typedef void (*relight_release)(void* context);
RELIGHT_C_API relight_status relight_tensor_borrow(void* data, relight_dtype dtype, const int64_t* shape,
                                                   const int64_t* strides, int64_t rank,
                                                   relight_release release, void* context,
                                                   relight_value** result);
// A model that writes to this one fails.
RELIGHT_C_API relight_status relight_tensor_borrow_const(const void* data, relight_dtype dtype,
                                                         const int64_t* shape, const int64_t* strides,
                                                         int64_t rank, relight_release release, void* context,
                                                         relight_value** result);

// The same elements, as `tensor.detach().requires_grad_()` gives in PyTorch.
RELIGHT_C_API relight_status relight_tensor_requires_grad(relight_value* tensor, relight_value** result);

RELIGHT_C_API relight_status relight_tensor_dtype(relight_value* tensor, relight_dtype* result);
RELIGHT_C_API relight_status relight_tensor_rank(relight_value* tensor, int64_t* result);
RELIGHT_C_API relight_status relight_tensor_numel(relight_value* tensor, int64_t* result);
// `rank` must be the tensor's.
RELIGHT_C_API relight_status relight_tensor_shape(relight_value* tensor, int64_t* shape, int64_t rank);

// Copies the elements, converted to `dtype` and contiguous. `count` must be their number.
RELIGHT_C_API relight_status relight_tensor_read(relight_value* tensor, relight_dtype dtype, void* elements,
                                                 int64_t count);
// The tensor's own memory. These fail unless it has that dtype and is contiguous, which a model's result need
// not be. Asking for the mutable pointer can move the elements, once, so ask for it first if you need both.
RELIGHT_C_API relight_status relight_tensor_data(relight_value* tensor, relight_dtype dtype,
                                                 const void** result);
RELIGHT_C_API relight_status relight_tensor_mutable_data(relight_value* tensor, relight_dtype dtype,
                                                         void** result);

// DLPack shares memory with any strides. Include its own header to look inside these.
struct DLManagedTensor;
struct DLManagedTensorVersioned;
// After a success, Relight calls the deleter. After a failure, that is still your duty.
RELIGHT_C_API relight_status relight_tensor_from_dlpack(struct DLManagedTensor* managed,
                                                        relight_value** result);
RELIGHT_C_API relight_status relight_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* managed,
                                                                  relight_value** result);
// Call the result's deleter once. Only the versioned form can show const memory.
RELIGHT_C_API relight_status relight_tensor_to_dlpack(relight_value* tensor, struct DLManagedTensor** result);
RELIGHT_C_API relight_status relight_tensor_to_dlpack_versioned(relight_value* tensor,
                                                                struct DLManagedTensorVersioned** result);

// ---- Models. Any thread may use one, but it runs one call at a time: give each thread a clone.

RELIGHT_C_API relight_status relight_options_create(relight_options** result);
// The default, zero, means the cores that the process may use.
RELIGHT_C_API relight_status relight_options_set_threads(relight_options* options, int32_t threads);
// On by default. Without it, the interpreter runs one operator at a time.
RELIGHT_C_API relight_status relight_options_set_optimize(relight_options* options, int32_t flag);

// These read what torch.jit.save or torch.export.save wrote. `options` may be null, for the defaults.
RELIGHT_C_API relight_status relight_module_load(const char* path, relight_options* options,
                                                 relight_module** result);
RELIGHT_C_API relight_status relight_module_load_bytes(const void* bytes, int64_t length,
                                                       relight_options* options, relight_module** result);
// A module with no methods. `attributes` is a dict of their first values. It and `options` may be null.
RELIGHT_C_API relight_status relight_module_create(const char* name, relight_value* attributes,
                                                   relight_options* options, relight_module** result);
// Compiles the methods in TorchScript source and adds them to the module's class.
RELIGHT_C_API relight_status relight_module_define(relight_module* module, const char* source);

// Shares the weights, and has its own state.
RELIGHT_C_API relight_status relight_module_clone(relight_module* module, relight_module** result);
// Sets `training` here and in every submodule. A model starts as it was saved.
RELIGHT_C_API relight_status relight_module_set_training(relight_module* module, int32_t flag);

// Both copy tensors and containers. A submodule is an attribute.
RELIGHT_C_API relight_status relight_module_attribute(relight_module* module, const char* name,
                                                      relight_value** result);
RELIGHT_C_API relight_status relight_module_set_attribute(relight_module* module, const char* name,
                                                          relight_value* value);
// Lists of strings.
RELIGHT_C_API relight_status relight_module_attribute_names(relight_module* module, relight_value** result);
RELIGHT_C_API relight_status relight_module_method_names(relight_module* module, relight_value** result);
// A dict of strings: what torch.jit.save was given as _extra_files.
RELIGHT_C_API relight_status relight_module_extra_files(relight_module* module, relight_value** result);

// ---- Calls. `keywords` is a dict of the arguments that are given by name, and may be null.

// forward(), between the hooks that the module was saved with, if it has any.
RELIGHT_C_API relight_status relight_module_call(relight_module* module, relight_value* const* arguments,
                                                 int64_t count, relight_value* keywords,
                                                 relight_value** result);

RELIGHT_C_API relight_status relight_module_method(relight_module* module, const char* name,
                                                   relight_method** result);
RELIGHT_C_API relight_status relight_method_call(relight_method* method, relight_value* const* arguments,
                                                 int64_t count, relight_value* keywords,
                                                 relight_value** result);
// Compiles and allocates for such a call now. The state and the arguments stay as they are.
RELIGHT_C_API relight_status relight_method_prepare(relight_method* method, relight_value* const* arguments,
                                                    int64_t count, relight_value* keywords);
// Copies the tensors and numbers of the result, in order, into the tensors in `outputs`, which must have
// their shapes and dtypes. After relight_method_prepare, a model with fixed shapes allocates nothing here.
RELIGHT_C_API relight_status relight_method_run_into(relight_method* method, relight_value* const* arguments,
                                                     int64_t count, relight_value* const* outputs,
                                                     int64_t output_count);

// ---- Limits. New ones limit nothing.

RELIGHT_C_API relight_status relight_limits_create(relight_limits** result);
RELIGHT_C_API relight_status relight_limits_set_timeout(relight_limits* limits, double seconds);
// Counts what a call has allocated, less what it has freed.
RELIGHT_C_API relight_status relight_limits_set_memory(relight_limits* limits, int64_t bytes);
// From now on, each call that this thread makes, loading too, has the time and the memory that `limits` allow
// at this moment. Null ends that.
RELIGHT_C_API relight_status relight_limits_use(relight_limits* limits);
// While the flag is set, work stops on every thread that uses `limits`. Any thread or signal handler may call
// it.
RELIGHT_C_API relight_status relight_limits_set_cancelled(relight_limits* limits, int32_t flag);

// ---- Operators that Relight lacks

// A callback gets one argument for each parameter of the schema. Its handles are lent for that call, and are
// not to be freed. Several models may call it at once. It fails by returning the status of relight_fail, or
// of any call that failed.
RELIGHT_C_API relight_status relight_fail(const char* message);

// Describes each result in turn, with relight_shapes_add. Its tensors show only their dtype and shape.
typedef struct relight_shapes relight_shapes;
typedef relight_status (*relight_shape_rule)(void* context, relight_value* const* arguments, int64_t count,
                                             relight_shapes* results);
RELIGHT_C_API relight_status relight_shapes_add(relight_shapes* shapes, relight_dtype dtype,
                                                const int64_t* shape, int64_t rank);
// Sets every element of the results. All tensors are contiguous, and valid only until it returns. It may be
// skipped or repeated, so it must depend on nothing but its arguments.
typedef relight_status (*relight_kernel)(void* context, relight_value* const* arguments, int64_t count,
                                         relight_value* const* results, int64_t result_count);
// Stores the result, or a tuple of several, and Relight frees that handle. Storing none means None. Its
// tensors have any strides, and are read-only unless the schema marks them as in "Tensor(a!) x".
typedef relight_status (*relight_function)(void* context, relight_value* const* arguments, int64_t count,
                                           relight_value** result);

// These add an operator for the rest of the process, so call them before loading a model that uses it.
// `schema` is like "myops::scale(Tensor x, float by) -> Tensor". `context` may be null.

// For an operator that returns new tensors. It becomes a step of compiled plans.
RELIGHT_C_API relight_status relight_register_kernel(const char* schema, relight_shape_rule rule,
                                                     relight_kernel kernel, void* context);
// For any other. It runs between plans, once for each use.
RELIGHT_C_API relight_status relight_register_function(const char* schema, relight_function function,
                                                       void* context);

// Loads a shared library and calls its relight_register_operators(), unless that has been done.
RELIGHT_C_API relight_status relight_load_plugin(const char* path);
// A plugin defines this. If a registration in it fails, so does the loading.
RELIGHT_C_API void relight_register_operators(void);

#ifdef __cplusplus
}
#endif

#endif  // RELIGHT_C_API_H
