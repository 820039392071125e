#include "probes/base/result.h"

#include <system_error>

namespace utracefs {

Error os_error(std::string_view what, int code) {
  return {code, std::string(what) + ": " + std::generic_category().message(code)};
}

}  // namespace utracefs
