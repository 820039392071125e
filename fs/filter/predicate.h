#pragma once

#include <cstdint>
#include <string>

#include "fs/model/format.h"
#include "fs/text/cpu_mask.h"

namespace utracefs::fs {

/// One comparison of a filter, such as `size > 100`.
struct Predicate {
  enum class Subject : std::uint8_t { kField, kCpu, kComm };
  enum class Test : std::uint8_t {
    kNever,
    kInRange,  ///< `low` <= value <= `low` + `span`, modulo 2^64, so it serves both signs.
    kAnyBit,   ///< Of those in `low`.
    kBetween,  ///< `least` <= value <= `greatest`, of a floating-point field.
    kInCpus,
    kEqualsText,
    kMatchesGlob,
  };

  bool holds(const Record& record) const;

  Subject subject = Subject::kField;
  Test test = Test::kNever;
  bool negated = false;
  Field field;
  std::uint64_t low = 0;
  std::uint64_t span = 0;
  double least = 0;
  double greatest = 0;
  std::string text;
  CpuMask cpus;
};

}  // namespace utracefs::fs
