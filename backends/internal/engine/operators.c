#include "operators.h"

#include <stdlib.h>
#include <string.h>

#include "_cgo_export.h"

// A function keeps its place in ONNX Runtime's table for ever: releases only append to it.
enum {
  CREATE_STATUS = 0,
  CREATE_CUSTOM_OP_DOMAIN = 26,
  CUSTOM_OP_DOMAIN_ADD = 27,
  ADD_CUSTOM_OP_DOMAIN = 28,
  GET_TENSOR_MUTABLE_DATA = 51,
  GET_ATTRIBUTE_FLOAT = 85,
  GET_ATTRIBUTE_INT64 = 86,
  GET_INPUT_COUNT = 88,
  GET_INPUT = 90,
  GET_OUTPUT = 91,
  RELEASE_STATUS = 93,
  RELEASE_CUSTOM_OP_DOMAIN = 101,
  PARALLEL_FOR = 274,
  GET_TYPE_AND_SHAPE_REFERENCE = 414,
};

enum { OPERATOR_VERSION = 16, FLOAT_TYPE = 1, INVALID_ARGUMENT = 2, REQUIRED = 0, OPTIONAL = 1 };

static void **api;

// API is one of the functions that return a status, given the types of its parameters.
#define API(place, ...) ((void *(*)(__VA_ARGS__))api[place])

static void release(int place, void *object) { ((void (*)(void *))api[place])(object); }

void tutti_use_api(uintptr_t table) { api = (void **)table; }

// This begins as version 16 of OrtCustomOp does.
struct tutti_operator {
  uint32_t version;
  void *create_without_status;
  const char *(*get_name)(const tutti_operator *);
  const char *(*get_provider)(const tutti_operator *);
  int (*get_input_type)(const tutti_operator *, size_t);
  size_t (*get_input_count)(const tutti_operator *);
  int (*get_output_type)(const tutti_operator *, size_t);
  size_t (*get_output_count)(const tutti_operator *);
  void *compute_without_status;
  void (*destroy)(void *kernel);
  int (*get_input_presence)(const tutti_operator *, size_t);
  int (*get_output_presence)(const tutti_operator *, size_t);
  int (*get_input_memory)(const tutti_operator *, size_t);
  void *for_variadic_inputs_and_outputs[4];
  void *(*create)(const tutti_operator *, const void *api, void *info, void **kernel);
  void *(*compute)(void *kernel, void *context);
  void *of_later_versions[8];

  char name[32];
  int types[TUTTI_MAX_INPUTS];
  size_t inputs, required;
  uintptr_t handle;
};

static const char *get_name(const tutti_operator *op) { return op->name; }
static const char *get_provider(const tutti_operator *op) { return NULL; } // which is the CPU's
static int get_input_type(const tutti_operator *op, size_t i) { return op->types[i]; }
static size_t get_input_count(const tutti_operator *op) { return op->inputs; }
static int get_output_type(const tutti_operator *op, size_t i) { return FLOAT_TYPE; }
static size_t get_output_count(const tutti_operator *op) { return 1; }
static int get_input_presence(const tutti_operator *op, size_t i) { return i < op->required ? REQUIRED : OPTIONAL; }
static int get_output_presence(const tutti_operator *op, size_t i) { return REQUIRED; }
static int get_input_memory(const tutti_operator *op, size_t i) { return 0; } // which is the default

static void *create(const tutti_operator *op, const void *unused, void *info, void **kernel) {
  *kernel = (void *)tuttiBind(op->handle, info);
  return NULL;
}

static void destroy(void *kernel) { tuttiUnbind((uintptr_t)kernel); }

static void *read_input(void *context, size_t i, tutti_input *input) {
  void *value = NULL;
  void *status = API(GET_INPUT, void *, size_t, void **)(context, i, &value);
  if (status || !value) return status;

  int type;
  input->given = 1;
  status = API(GET_TYPE_AND_SHAPE_REFERENCE, void *, int *, const int64_t **, size_t *)(value, &type, &input->shape, &input->rank);
  return status ? status : API(GET_TENSOR_MUTABLE_DATA, void *, void **)(value, &input->data);
}

static void *compute(void *kernel, void *context) {
  tutti_input inputs[TUTTI_MAX_INPUTS] = {0};
  size_t count = 0;
  void *status = API(GET_INPUT_COUNT, void *, size_t *)(context, &count);
  for (size_t i = 0; !status && i < count && i < TUTTI_MAX_INPUTS; i++) status = read_input(context, i, &inputs[i]);
  return status ? status : tuttiCompute((uintptr_t)kernel, context, inputs);
}

tutti_operator *tutti_new_operator(const char *name, const int *types, size_t inputs, size_t required, uintptr_t handle) {
  tutti_operator *op = malloc(sizeof *op);
  if (!op) abort(); // as cgo's own malloc does
  *op = (tutti_operator){
      .version = OPERATOR_VERSION,
      .get_name = get_name,
      .get_provider = get_provider,
      .get_input_type = get_input_type,
      .get_input_count = get_input_count,
      .get_output_type = get_output_type,
      .get_output_count = get_output_count,
      .destroy = destroy,
      .get_input_presence = get_input_presence,
      .get_output_presence = get_output_presence,
      .get_input_memory = get_input_memory,
      .create = create,
      .compute = compute,
      .inputs = inputs,
      .required = required,
      .handle = handle,
  };
  strncpy(op->name, name, sizeof op->name - 1);
  memcpy(op->types, types, inputs * sizeof *types);
  return op;
}

void *tutti_register(void *options, const char *name, tutti_operator **operators, size_t count, void **domain) {
  void *status = API(CREATE_CUSTOM_OP_DOMAIN, const char *, void **)(name, domain);
  for (size_t i = 0; !status && i < count; i++) status = API(CUSTOM_OP_DOMAIN_ADD, void *, void *)(*domain, operators[i]);
  return status ? status : API(ADD_CUSTOM_OP_DOMAIN, void *, void *)(options, *domain);
}

void tutti_release_domain(void *domain) { release(RELEASE_CUSTOM_OP_DOMAIN, domain); }

static void run_task(void *handle, size_t index) { tuttiRunTask((uintptr_t)handle, index); }

void *tutti_parallel_for(void *context, size_t count, uintptr_t handle) {
  return API(PARALLEL_FOR, void *, void (*)(void *, size_t), size_t, size_t, void *)(context, run_task, count, 0, (void *)handle);
}

void *tutti_failure(const char *message) { return API(CREATE_STATUS, int, const char *)(INVALID_ARGUMENT, message); }

tutti_output tutti_allocate(void *context, const int64_t *shape, size_t rank) {
  tutti_output output = {0};
  void *value = NULL;
  output.status = API(GET_OUTPUT, void *, size_t, const int64_t *, size_t, void **)(context, 0, shape, rank, &value);
  if (!output.status) output.status = API(GET_TENSOR_MUTABLE_DATA, void *, void **)(value, &output.data);
  return output;
}

int64_t tutti_int_attribute(void *info, const char *name) {
  int64_t value = 0;
  release(RELEASE_STATUS, API(GET_ATTRIBUTE_INT64, void *, const char *, int64_t *)(info, name, &value));
  return value;
}

float tutti_float_attribute(void *info, const char *name) {
  float value = 0;
  release(RELEASE_STATUS, API(GET_ATTRIBUTE_FLOAT, void *, const char *, float *)(info, name, &value));
  return value;
}
