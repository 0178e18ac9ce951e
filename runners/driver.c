#include "driver.h"

#include "system.h"

enum { CL_DEVICE_TYPE_GPU = 4, CL_DEVICE_NAME = 0x102B, CL_DRIVER_VERSION = 0x102D };
enum { GL_RENDERER = 0x1F01, GL_VERSION = 0x1F02 };

#define OPENCL_FUNCTIONS(F)                                               \
  F(int, clGetPlatformIDs, uint32_t, void **, uint32_t *)                 \
  F(int, clGetDeviceIDs, void *, uint64_t, uint32_t, void **, uint32_t *) \
  F(int, clGetDeviceInfo, void *, uint32_t, size_t, void *, size_t *)
#define OPENGL_FUNCTIONS(F) F(const char *, glGetString, uint32_t)

#define LOOK_UP_OPENCL(result, name, ...) \
  *(void **)&name = load_pointer ? load_pointer(#name) : dlsym(library, #name);

OPENCL_FUNCTIONS(DECLARE)
OPENGL_FUNCTIONS(DECLARE)

static void report(const char *backend, const char *gpu, const char *version) {
  result_begin("driver");
  result_text(backend);
  result_text(gpu);
  result_text(version);
  result_end();
}

static void ask_opencl(void *library) {
  // The libraries of older Pixels and of cars give their functions out through this one.
  void *(*load_pointer)(const char *);
  *(void **)&load_pointer = dlsym(library, "loadOpenCLPointer");
  OPENCL_FUNCTIONS(LOOK_UP_OPENCL)
  void *platform, *device;
  char gpu[256] = "", version[512] = "";
  if (!clGetPlatformIDs || !clGetDeviceIDs || !clGetDeviceInfo) return;
  if (clGetPlatformIDs(1, &platform, NULL)) return;
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL)) return;
  clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof gpu - 1, gpu, NULL);
  clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version - 1, version, NULL);
  report("OpenCL", gpu, version);
}

// OpenGL answers only while the delegate's context is this thread's current one.
static void ask_opengl(void *library) {
  OPENGL_FUNCTIONS(LOOK_UP)
  if (glGetString && glGetString(GL_RENDERER))
    report("OpenGL", glGetString(GL_RENDERER), glGetString(GL_VERSION));
}

static void ask_if_loaded(const char *name, void (*ask)(void *)) {
  void *library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
  if (library) ask(library);
}

void driver_report(void) {
  ask_if_loaded("libOpenCL.so", ask_opencl);
  ask_if_loaded("libOpenCL-pixel.so", ask_opencl);
  ask_if_loaded("libOpenCL-car.so", ask_opencl);
  ask_if_loaded("libGLESv2.so", ask_opengl);
  ask_if_loaded("libGLESv3.so", ask_opengl);
}
