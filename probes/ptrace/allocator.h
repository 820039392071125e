#pragma once

#include <memory>
#include <set>
#include <span>
#include <vector>

#include "probes/elf/image.h"

namespace utracefs::probes {

/// The code of a malloc that replaces glibc's, in a binary that may hold other code too.
///
/// dlopen calls it, so a thread must not be borrowed while it is in there.
class Allocator {
 public:
  /// The most functions that it follows from the entries. Past that, all code is suspect.
  static constexpr std::size_t kMostFunctions = 8192;

  /// `entries` are the addresses of malloc and its kin.
  Allocator(std::shared_ptr<const Image> image, std::span<const ImageAddress> entries);

  /// Whether `address` is in an entry, or in a function that one ends by jumping to.
  bool is_in_entry(ImageAddress address) const;
  /// Whether `address` is in a function that the entries can reach, or that acts as if one had been
  /// inlined into it, or of which nothing is known.
  bool may_be_at_work(ImageAddress address) const;

 private:
  /// What a function leads to. Functions are named by their first address.
  struct Links {
    std::vector<ImageAddress> called;
    std::vector<ImageAddress> jumped_to;
    std::vector<ImageAddress> changed_data;
    bool jumps_anywhere = false;
  };

  const Range<ImageAddress>* function_at(ImageAddress address) const;
  bool leads_to_another_module(ImageAddress target) const;
  Links links_of(Range<ImageAddress> function) const;
  void follow_entries();
  void follow_calls();

  std::shared_ptr<const Image> image_;
  std::vector<Range<ImageAddress>> functions_;  ///< By the unwind tables, in order.
  std::set<ImageAddress> exported_;
  std::set<ImageAddress> entries_;    ///< The exported ones, and what they jump to.
  std::set<ImageAddress> reachable_;  ///< From those.
  std::set<ImageAddress> stateful_;   ///< Those of them that may lead to a change of a variable.
  std::set<ImageAddress> state_;      ///< The variables that the entries change.
  bool is_opaque_ = false;
};

}  // namespace utracefs::probes
