// An NPU for LiteRT 2.2.0 that really computes. One library is both of the vendor's parts, and is
// copied under two names. As the compiler plug-in it takes operators and serialises them as its
// bytecode. As the dispatch library it runs that bytecode with the runtime's own CPU kernels.
#include "../../runners/libc.h"

#pragma clang diagnostic ignored "-Wdeprecated-non-prototype"

enum { OK = 0, HARDWARE_CPU = 1, HARDWARE_NPU = 4, HOST_MEMORY = 1, MAX_PORTS = 16 };

static void *runtime_function(const char *name) {
  return dlsym(dlopen("libLiteRt.so", RTLD_NOW | RTLD_NOLOAD), name);
}

// Calls a function of the runtime, and returns its status from the caller if it fails.
#define TRY(name, ...)                                                       \
  do {                                                                       \
    int status = ((int (*)())runtime_function("LiteRt" #name))(__VA_ARGS__); \
    if (status) return status;                                               \
  } while (0)

static char *const PARTITIONS[] = {"p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7"};
static int handle;

static int succeed(void) { return OK; }

static int give_name(const char **name) {
  *name = "Tests";
  return OK;
}

// The compiler plug-in.

typedef struct {
  uint8_t *buffer;
  size_t size, offset, partitions;
} Compiled;

int LiteRtGetCompilerPluginVersion(int *version) {
  memcpy(version, (int[]){0, 1, 0}, 3 * sizeof(int));
  return OK;
}

const char *LiteRtGetCompilerPluginSocManufacturer(void) { return "Tests"; }

int LiteRtCreateCompilerPlugin(void *context, void **plugin) {
  *plugin = &handle;
  return OK;
}

void LiteRtDestroyCompilerPlugin(void *plugin) {}

int LiteRtGetCompilerPluginSupportedHardware(void *plugin, int *hardware) {
  *hardware = HARDWARE_NPU;
  return OK;
}

int LiteRtGetNumCompilerPluginSupportedSocModels(void *plugin, size_t *count) {
  *count = 1;
  return OK;
}

int LiteRtGetCompilerPluginSupportedSocModel(void *plugin, size_t index, const char **name) {
  return give_name(name);
}

int LiteRtGetCompilerPluginSDKVersion(void *plugin, const char **name) { return give_name(name); }

int LiteRtCompilerPluginCheckCompilerCompatibility(void) { return OK; }

int LiteRtCompilerPluginRegisterAllTransformations(void *plugin, void **all, size_t *count) {
  *count = 0;
  return OK;
}

int LiteRtCompilerPluginPartition(void *plugin, const char *chip, void *subgraph, void *taken) {
  const char *skipped = getenv("NPU_SKIP");
  size_t count;
  TRY(GetNumSubgraphOps, subgraph, &count);
  for (size_t i = 0; i < count; i++) {
    void *operation;
    int code;
    TRY(GetSubgraphOp, subgraph, i, &operation);
    TRY(GetOpCode, operation, &code);
    if (!skipped || atoi(skipped) != code) TRY(PushOp, taken, operation, (size_t)0);
  }
  return OK;
}

int LiteRtCompilerPluginCompile(void *plugin, const char *chip, void *model, Compiled **result) {
  Compiled *compiled = *result = calloc(1, sizeof *compiled);
  dprintf(2, "npu: compiling\n");
  TRY(GetNumModelSubgraphs, model, &compiled->partitions);
  if (compiled->partitions > COUNT(PARTITIONS)) return 1;
  size_t alignment = 1;
  TRY(SerializeModelWithSignatures, model, &compiled->buffer, &compiled->size, &compiled->offset,
      false, PARTITIONS, compiled->partitions, alignment);
  return OK;
}

void LiteRtDestroyCompiledResult(Compiled *compiled) { free(compiled); }

int LiteRtCompiledResultNumByteCodeModules(Compiled *compiled, size_t *count) {
  *count = 1;
  return OK;
}

int LiteRtGetCompiledResultByteCode(Compiled *compiled, size_t index, void **code, size_t *size) {
  *code = compiled->buffer + compiled->offset;
  *size = compiled->size - compiled->offset;
  return OK;
}

int LiteRtGetNumCompiledResultCalls(Compiled *compiled, size_t *count) {
  *count = compiled->partitions;
  return OK;
}

int LiteRtGetCompiledResultCallInfo(Compiled *compiled, size_t index, const char **name,
                                    size_t *size, size_t *module) {
  *name = PARTITIONS[index];
  *size = strlen(*name);
  *module = 0;
  return OK;
}

// The dispatch library.

typedef struct {
  int file;
  const char *base;
  size_t offset, size;
} Bytecode;

typedef struct {
  int element_type;
  unsigned rank : 7;
  int32_t dimensions[8];
} TensorType;

typedef struct {
  void *model, *environment, *compiled, *inputs[MAX_PORTS], *outputs[MAX_PORTS];
  size_t partition, input_count, output_count;
} Invocation;

static int initialize(void *context, void *environment, void *options) {
  void *all;
  const char *toml;
  TRY(GetOpaqueOptions, options, &all);
  int (*find)(void *, const char *, const char **) =
      runtime_function("LiteRtFindOpaqueOptionsData");
  if (find(all, "qualcomm", &toml) == OK) dprintf(2, "npu: qualcomm options: %s", toml);
  return OK;
}

static int give_capabilities(int *capabilities) {
  *capabilities = 1;  // the basic interface
  return OK;
}

static int create_device(void *context, void *options, void **device) {
  *device = &handle;
  return OK;
}

static int give_requirements(Invocation *invocation, int port, const TensorType *type,
                             void **requirements) {
  enum { UINT8 = 3, INT8 = 9 };
  size_t size = type->element_type == UINT8 || type->element_type == INT8 ? 1 : 4;
  for (unsigned axis = 0; axis < type->rank; axis++) size *= (size_t)type->dimensions[axis];
  TRY(CreateTensorBufferRequirements, 1, (int[]){HOST_MEMORY}, size, 0, NULL, requirements);
  return OK;
}

static int register_buffer(void *device, void *buffer, void **registered) {
  *registered = buffer;
  return OK;
}

static int create_invocation(void *context, void *device, int type, const Bytecode *bytecode,
                             const char *name, int inputs, int outputs, Invocation **result) {
  if (inputs > MAX_PORTS || outputs > MAX_PORTS) return 1;
  Invocation *invocation = *result = malloc(sizeof *invocation);
  *invocation = (Invocation){
      .partition = (size_t)atoi(name + 1), .input_count = inputs, .output_count = outputs};
  void *aligned = memcpy(malloc(bytecode->size), bytecode->base + bytecode->offset, bytecode->size);
  // This one option of the environment keeps it from looking for other accelerators.
  struct {
    int64_t tag, type, value;
  } only_cpu = {24, 2, HARDWARE_CPU};
  TRY(CreateEnvironment, 1, &only_cpu, &invocation->environment);
  TRY(CreateModelFromBuffer, invocation->environment, aligned, bytecode->size, &invocation->model);
  return OK;
}

// This waits for the first inference, since the runtime cannot compile one model inside another.
static int compile(Invocation *call) {
  void *options;
  TRY(CreateOptions, &options);
  TRY(SetOptionsHardwareAccelerators, options, HARDWARE_CPU);
  TRY(CreateCompiledModel, call->environment, call->model, options, &call->compiled);
  return OK;
}

static int attach_input(Invocation *invocation, int port, void *buffer) {
  invocation->inputs[port] = buffer;
  return OK;
}

static int attach_output(Invocation *invocation, int port, void *buffer) {
  invocation->outputs[port] = buffer;
  return OK;
}

static int invoke(Invocation *call) {
  if (!call->compiled && compile(call) != OK) return 1;
  TRY(RunCompiledModel, call->compiled, call->partition, call->input_count, call->inputs,
      call->output_count, call->outputs);
  return OK;
}

int LiteRtDispatchGetApi(void *result) {
  // These are the places of LiteRtDispatchInterface's functions. The others have nothing to do.
  static void *functions[25] = {
      [0] = initialize,        [1] = give_name,       [2] = give_name,
      [3] = give_capabilities, [4] = create_device,   [6] = give_requirements,
      [7] = give_requirements, [8] = register_buffer, [10] = create_invocation,
      [13] = attach_input,     [14] = attach_output,  [17] = invoke,
  };
  for (size_t i = 0; i < COUNT(functions); i++)
    if (!functions[i]) functions[i] = succeed;
  struct {
    uint16_t size, abi[3];
    int version[3];
    void *basic, *other_interfaces[3];
  } api = {sizeof api, {1, 0, 0}, {0, 1, 0}, functions};
  memcpy(result, &api, sizeof api);
  return OK;
}
