// The part of ONNX Runtime's C API that the runner calls.
//
// The library exports one table of functions, to which every release only appends. Each function
// is listed with its place in that table (the struct OrtApi) and the API version that brought it.
#pragma once
#include "libc.h"

// A function that can fail returns a status, which is NULL if it did not.
typedef void *OrtStatus;
typedef const char *const *Names;

#define ORT_FUNCTIONS(F)                                                                        \
  F(2, 1, const char *, GetErrorMessage, OrtStatus)                                             \
  F(4, 1, OrtStatus, CreateEnvWithCustomLogger, OrtLogger, void *, int, const char *, void **)  \
  F(6, 1, OrtStatus, DisableTelemetryEvents, void *)                                            \
  F(7, 1, OrtStatus, CreateSession, void *, const char *, void *, void **)                      \
  F(9, 1, OrtStatus, Run, void *, void *, Names, void **, size_t, Names, size_t, void **)       \
  F(10, 1, OrtStatus, CreateSessionOptions, void **)                                            \
  F(14, 1, OrtStatus, EnableProfiling, void *, const char *)                                    \
  F(23, 1, OrtStatus, SetSessionGraphOptimizationLevel, void *, int)                            \
  F(24, 1, OrtStatus, SetIntraOpNumThreads, void *, int)                                        \
  F(30, 1, OrtStatus, SessionGetInputCount, void *, size_t *)                                   \
  F(33, 1, OrtStatus, SessionGetInputTypeInfo, void *, size_t, void **)                         \
  F(36, 1, OrtStatus, SessionGetInputName, void *, size_t, void *, char **)                     \
  F(48, 1, OrtStatus, CreateTensorAsOrtValue, void *, const int64_t *, size_t, int, void **)    \
  F(51, 1, OrtStatus, GetTensorMutableData, void *, void **)                                    \
  F(53, 1, OrtStatus, GetStringTensorDataLength, void *, size_t *)                              \
  F(54, 1, OrtStatus, GetStringTensorContent, void *, void *, size_t, size_t *, size_t)         \
  F(55, 1, OrtStatus, CastTypeInfoToTensorInfo, void *, void **)                                \
  F(60, 1, OrtStatus, GetTensorElementType, void *, int *)                                      \
  F(61, 1, OrtStatus, GetDimensionsCount, void *, size_t *)                                     \
  F(62, 1, OrtStatus, GetDimensions, void *, int64_t *, size_t)                                 \
  F(65, 1, OrtStatus, GetTensorTypeAndShape, void *, void **)                                   \
  F(76, 1, OrtStatus, AllocatorFree, void *, void *)                                            \
  F(78, 1, OrtStatus, GetAllocatorWithDefaultOptions, void **)                                  \
  F(95, 1, void, ReleaseSession, void *)                                                        \
  F(96, 1, void, ReleaseValue, void *)                                                          \
  F(98, 1, void, ReleaseTypeInfo, void *)                                                       \
  F(99, 1, void, ReleaseTensorTypeAndShapeInfo, void *)                                         \
  F(100, 1, void, ReleaseSessionOptions, void *)                                                \
  F(110, 2, OrtStatus, SessionEndProfiling, void *, void *, char **)                            \
  F(129, 5, OrtStatus, FillStringTensorElement, void *, const char *, size_t)                   \
  F(130, 5, OrtStatus, AddSessionConfigEntry, void *, const char *, const char *)               \
  F(216, 12, OrtStatus, SessionOptionsAppendExecutionProvider, void *, const char *, Names,     \
    Names, size_t)                                                                              \
  F(228, 14, OrtStatus, RegisterCustomOpsLibrary_V2, void *, const char *)                      \
  F(298, 22, void, GetKeyValuePairs, const void *, Names *, Names *, size_t *)                  \
  F(301, 22, OrtStatus, RegisterExecutionProviderLibrary, void *, const char *, const char *)   \
  F(303, 22, OrtStatus, GetEpDevices, void *, void ***, size_t *)                               \
  F(304, 22, OrtStatus, SessionOptionsAppendExecutionProvider_V2, void *, void *, void **,      \
    size_t, Names, Names, size_t)                                                               \
  F(307, 22, int, HardwareDevice_Type, void *)                                                  \
  F(309, 22, const char *, HardwareDevice_Vendor, void *)                                       \
  F(311, 22, const void *, HardwareDevice_Metadata, void *)                                     \
  F(312, 22, const char *, EpDevice_EpName, void *)                                             \
  F(316, 22, void *, EpDevice_Device, void *)                                                   \
  F(407, 24, OrtStatus, Session_GetEpGraphAssignmentInfo, void *, void ***, size_t *)           \
  F(408, 24, OrtStatus, EpAssignedSubgraph_GetEpName, void *, const char **)                    \
  F(409, 24, OrtStatus, EpAssignedSubgraph_GetNodes, void *, void ***, size_t *)                \
  F(412, 24, OrtStatus, EpAssignedNode_GetOperatorType, void *, const char **)

typedef void (*OrtLogger)(void *, int severity, const char *category, const char *id,
                          const char *location, const char *message);

// A function that the library is too old for is NULL.
typedef struct {
#define ORT_FIELD(place, since, result, name, ...) result (*name)(__VA_ARGS__);
  ORT_FUNCTIONS(ORT_FIELD)
#undef ORT_FIELD
  void *library, *environment, *allocator;
} Ort;

extern Ort ort;

// Fills `ort`, and reports the library's version.
void ort_attach(void *library);
// Unless the status is NULL, ends the process with `what` and the runtime's own reason.
void ort_check(OrtStatus status, const char *what);
