// One way to drive a runtime library. Each function does its job or ends the process by `fail`.
#pragma once
#include "plan.h"

typedef struct {
  const char *name;
  const char *entry_point;  // a function that a library exports if it has this API

  // Finds the library's functions and reports its version.
  void (*attach)(void *library, const Settings *settings);
  // Makes an interpreter with its delegates, in fresh state.
  void (*load)(void);
  // Chooses the signature, gives the inputs their shapes, and allocates.
  void (*prepare)(const Call *call);
  void (*fill)(const Call *call);
  // Makes one inference, and returns when the outputs can be read, even if the delegate works
  // asynchronously. Timed, paced and sustained launches call nothing else in their loop.
  void (*invoke)(void);
  void (*report_outputs)(const Call *call);
  // Invokes once, adding the operators' times to the profile.
  void (*invoke_profiled)(void);
  // Reports what ran each operator of the call, after it has been invoked.
  void (*report_graph)(const Call *call);
  void (*unload)(void);
} Engine;

extern const Engine classic_engine, litert_engine, litert_lm_engine, onnxruntime_engine;
