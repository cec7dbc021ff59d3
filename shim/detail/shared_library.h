// A vendor library opened at run time, so that one build loads on machines with and without it.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace warpwave::detail {

/// One function of a vendor library. Every one that we call returns a status, 0 for success.
class Symbol {
 public:
  Symbol(void* library, const char* name) : name_(name), address_(library ? dlsym(library, name) : nullptr) {
    if (!address_) throw std::runtime_error(std::string("the GPU library has no ") + name);
  }

  /// Calls the function. The arguments must have exactly the types of its parameters.
  template <typename Result = int, typename... Args>
  Result call(Args... args) const {
    return reinterpret_cast<Result (*)(Args...)>(address_)(args...);
  }

  const char* name() const { return name_; }

 private:
  const char* name_;
  void* address_;
};

/// Opens a library for the life of the process, or throws with the loader's message.
inline void* open_library(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  return library;
}

}  // namespace warpwave::detail
