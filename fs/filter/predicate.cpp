#include "fs/filter/predicate.h"

#include <bit>

#include "fs/filter/glob.h"

namespace utracefs::fs {

bool Predicate::holds(const Record& record) const {
  const auto number = [&] {
    return subject == Subject::kCpu ? std::uint64_t{record.cpu} : record.number(field);
  };
  const auto string = [&] {
    return subject == Subject::kComm ? record.comm : record.string(field);
  };
  switch (test) {
    case Test::kNever:
      break;
    case Test::kInRange:
      return (number() - low <= span) != negated;
    case Test::kAnyBit:
      return (number() & low) != 0;
    case Test::kBetween: {
      const double value = field.size == sizeof(float)
                               ? std::bit_cast<float>(static_cast<std::uint32_t>(number()))
                               : std::bit_cast<double>(number());
      return (least <= value && value <= greatest) != negated;
    }
    case Test::kInCpus:
      return number() < cpus.size() && cpus[number()] != 0;
    case Test::kEqualsText:
      return (string() == text) != negated;
    case Test::kMatchesGlob:
      return glob_matches(text, string()) != negated;
  }
  return negated;
}

}  // namespace utracefs::fs
