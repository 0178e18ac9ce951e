// Delegates that come as a TfLiteDelegate. The classic API takes them all; the LiteRT API has its
// own for CPU, GPU and NPU, and takes the plug-in and Flex from here.
#pragma once
#include "plan.h"
#include "tflite.h"

typedef struct {
  TfLiteDelegate *handle;  // NULL: none
  void (*destroy)(TfLiteDelegate *);
} Delegate;

// Makes the delegate that the settings ask for. `runtime` is the library with the classic API, if
// any.
Delegate delegate_create(void *runtime, const Settings *settings);
// Makes the XNNPACK delegate that an app gets by default for the operators that others leave. It
// has no handle if the runtime was built without XNNPACK.
Delegate delegate_create_for_leftovers(void *runtime, const Settings *settings);
Delegate delegate_create_flex(const Settings *settings);
void delegate_destroy(Delegate *delegate);

// Whether the classic API can reach the delegate that the settings ask for.
bool delegate_is_classic(void *runtime, const Settings *settings);
