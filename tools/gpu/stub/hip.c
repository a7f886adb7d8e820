// The functions of libamdhip64 whose answers Triton reads. stub_driver.py adds the rest, which only succeed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

int launches;

int hipGetProcAddress(const char *name, void **function) { *function = dlsym(RTLD_DEFAULT, name); return !*function; }
int hipDriverGetVersion(int *version) { *version = 70000000; return 0; }
int hipFuncGetAttribute(int *value, int what, void *function) { *value = what == 0 ? 1024 : 0; return 0; }  // Threads.
int hipModuleLoadDataEx(void **module) { *module = &launches; return 0; }
int hipModuleGetFunction(void **function) { *function = &launches; return 0; }
int hipPointerGetAttribute(uint64_t *out, int what, uint64_t pointer) { *out = pointer; return 0; }
int hipModuleLaunchKernel() { launches++; return 0; }
