// The glue between ONNX Runtime's custom operators and operators.go.

#pragma once

#include <stddef.h>
#include <stdint.h>

#define TUTTI_MAX_INPUTS 16

// An input of a call. One that is left out has given == 0.
typedef struct {
  int given;
  void *data;
  const int64_t *shape;
  size_t rank;
} tutti_input;

typedef struct tutti_operator tutti_operator;

// tutti_use_api takes the library's table of functions. It must be called before the others.
void tutti_use_api(uintptr_t table);

// tutti_new_operator returns an operator that the caller frees. It copies name and types.
tutti_operator *tutti_new_operator(const char *name, const int *types, size_t inputs, size_t required, uintptr_t handle);

// These return an OrtStatus, which is NULL for success.
void *tutti_register(void *options, const char *name, tutti_operator **operators, size_t count, void **domain);
void *tutti_parallel_for(void *context, size_t count, uintptr_t handle);
void *tutti_failure(const char *message);

typedef struct {
  void *data, *status;
} tutti_output;

tutti_output tutti_allocate(void *context, const int64_t *shape, size_t rank);
void tutti_release_domain(void *domain);

// An attribute that the node lacks is 0.
int64_t tutti_int_attribute(void *info, const char *name);
float tutti_float_attribute(void *info, const char *name);
