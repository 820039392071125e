#include "probes/arch/x86_64/live_write.h"

#include <cpuid.h>

#include <cstdlib>
#include <string_view>

namespace utracefs::probes {

LiveWrite live_write_here() {
  const char* const choice = secure_getenv("UTRACEFS_LIVE_WRITE");
  if (choice != nullptr && std::string_view(choice) == "tears") return LiveWrite::kTears;

  constexpr unsigned int kFeatureLeaf = 7;
  constexpr unsigned int kEnhancedRepMovsb = 1U << 9;   // in ebx
  constexpr unsigned int kFastShortRepMovsb = 1U << 4;  // in edx
  unsigned int eax = 0;
  unsigned int ebx = 0;
  unsigned int ecx = 0;
  unsigned int edx = 0;
  __get_cpuid_count(kFeatureLeaf, 0, &eax, &ebx, &ecx, &edx);
  const bool copies_bytes = (ebx & kEnhancedRepMovsb) != 0 || (edx & kFastShortRepMovsb) != 0;
  return copies_bytes ? LiveWrite::kTears : LiveWrite::kWhole;
}

}  // namespace utracefs::probes
