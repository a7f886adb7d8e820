// The functions of libcuda whose answers Triton reads. stub_driver.py adds the rest, which only succeed.
#include <stdint.h>

int launches;

int cuDeviceGetAttribute(int *value, int what, int device) {
  enum { kWarpSize = 10, kMultiprocessors = 16, kSharedMemoryPerBlock = 97 };
  *value = what == kWarpSize ? 32 : what == kMultiprocessors ? MULTIPROCESSORS
         : what == kSharedMemoryPerBlock ? SHARED_BYTES : 65536;
  return 0;
}
int cuFuncGetAttribute(int *value, int what, void *function) { *value = what == 0 ? 1024 : 0; return 0; }  // Threads.
int cuCtxGetCurrent(void **context) { *context = &launches; return 0; }
int cuModuleLoadData(void **module, void *image) { *module = &launches; return 0; }
int cuModuleGetFunction(void **function, void *module, char *name) { *function = &launches; return 0; }
int cuPointerGetAttribute(uint64_t *out, int what, uint64_t pointer) { *out = pointer; return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuLaunchKernel() { launches++; return 0; }
int cuLaunchKernelEx() { launches++; return 0; }
