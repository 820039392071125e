#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <cstdint>

/// Judges a seccomp filter without running it. The agent uses this too, so it calls nothing and
/// allocates nothing, and needs about 600 bytes of stack.
namespace utracefs::agent {

/// The worst that filters can do to a call, whatever its arguments. Ordered, so that the verdict on
/// several filters or calls is the greatest.
enum class FilterVerdict : std::uint8_t {
  kAllows,
  kMayFail,  ///< With an errno, or as a supervisor or a tracer decides.
  kMayKill,  ///< Or raise SIGSYS. Also said of a filter that is malformed or too tangled to judge.
};

/// Follows every path that a filter can take for one call.
///
/// Jumps go forward only, so it takes the paths in order, and passes each instruction at most once
/// for each of the kMostPaths that it can keep apart.
class FilterJudge {
 public:
  /// `architecture` is an AUDIT_ARCH_ value.
  FilterJudge(std::uint32_t architecture, int number)
      : architecture_(architecture), number_(static_cast<std::uint32_t>(number)) {}

  FilterVerdict judge(const sock_filter* filter, std::size_t length) {
    FilterVerdict worst = FilterVerdict::kAllows;
    count_ = 0;
    if (length > BPF_MAXINSNS || !add({0, false, 0}, 0)) return FilterVerdict::kMayKill;
    while (count_ != 0) {
      const Path path = take_first();
      if (path.at >= length) return FilterVerdict::kMayKill;
      const sock_filter step = filter[path.at];
      if (BPF_CLASS(step.code) == BPF_RET) {
        const FilterVerdict verdict = returned(step, path);
        if (verdict > worst) worst = verdict;
      } else if (!follow(step, path)) {
        return FilterVerdict::kMayKill;
      }
    }
    return worst;
  }

 private:
  static constexpr std::size_t kMostPaths = 64;

  struct Path {
    std::uint16_t at;
    bool is_known;        ///< Whether the accumulator is the same for any arguments.
    std::uint32_t value;  ///< The accumulator, or 0 if it is not known.
  };

  static FilterVerdict returned(sock_filter step, Path path) {
    const bool is_constant = BPF_RVAL(step.code) == BPF_K;
    if (!is_constant && !path.is_known) return FilterVerdict::kMayKill;
    const std::uint32_t action = (is_constant ? step.k : path.value) & SECCOMP_RET_ACTION_FULL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG) return FilterVerdict::kAllows;
    const bool fails = action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE ||
                       action == SECCOMP_RET_USER_NOTIF;
    return fails ? FilterVerdict::kMayFail : FilterVerdict::kMayKill;
  }

  static bool holds(sock_filter jump, std::uint32_t value) {
    if (BPF_OP(jump.code) == BPF_JEQ) return value == jump.k;
    if (BPF_OP(jump.code) == BPF_JGT) return value > jump.k;
    if (BPF_OP(jump.code) == BPF_JGE) return value >= jump.k;
    return (value & jump.k) != 0;
  }

  Path after(sock_filter step, Path path) const {
    if (step.code == (BPF_LD | BPF_W | BPF_ABS)) {
      if (step.k == offsetof(seccomp_data, nr)) return {path.at, true, number_};
      if (step.k == offsetof(seccomp_data, arch)) return {path.at, true, architecture_};
    }
    if (step.code == (BPF_LD | BPF_IMM)) return {path.at, true, step.k};
    if (step.code == (BPF_ALU | BPF_AND)) return {path.at, path.is_known, path.value & step.k};
    const bool keeps_accumulator = step.code == BPF_ST || step.code == BPF_STX ||
                                   step.code == BPF_MISC || BPF_CLASS(step.code) == BPF_LDX;
    return keeps_accumulator ? path : Path{path.at, false, 0};
  }

  /// Adds the paths that lead on from `step`. False if that cannot be done, or the filter may end.
  bool follow(sock_filter step, Path path) {
    // Dividing by a zero ends a filter with the result 0, which kills.
    if (step.code == (BPF_ALU | BPF_DIV | BPF_X)) return false;
    if (BPF_CLASS(step.code) != BPF_JMP) return add(after(step, path), 1);
    if (BPF_OP(step.code) == BPF_JA) return step.k < BPF_MAXINSNS && add(path, 1 + step.k);
    if (path.is_known && BPF_SRC(step.code) == BPF_K) {
      return add(path, 1U + (holds(step, path.value) ? step.jt : step.jf));
    }
    return add(path, 1U + step.jt) && add(path, 1U + step.jf);
  }

  bool add(Path path, std::uint32_t distance) {
    path.at = static_cast<std::uint16_t>(path.at + distance);
    for (std::size_t i = 0; i < count_; ++i) {
      const Path& other = paths_[i];
      if (other.at == path.at && other.is_known == path.is_known && other.value == path.value) {
        return true;
      }
    }
    if (count_ == kMostPaths) return false;
    paths_[count_++] = path;
    return true;
  }

  Path take_first() {
    std::size_t first = 0;
    for (std::size_t i = 1; i < count_; ++i) {
      if (paths_[i].at < paths_[first].at) first = i;
    }
    const Path path = paths_[first];
    paths_[first] = paths_[--count_];
    return path;
  }

  std::uint32_t architecture_;
  std::uint32_t number_;
  std::size_t count_ = 0;
  Path paths_[kMostPaths];  // Left unset, since setting it could become a call of memset.
};

/// What `filter` may do to the call `number`. `architecture` is an AUDIT_ARCH_ value.
inline FilterVerdict judge_filter(const sock_filter* filter, std::size_t length,
                                  std::uint32_t architecture, int number) {
  return FilterJudge(architecture, number).judge(filter, length);
}

}  // namespace utracefs::agent
