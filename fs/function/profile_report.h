#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>

#include "fs/function/profile.h"

/// The texts of a profile.
namespace utracefs::fs {

/// `utracefs/profile_functions`. `dropped` has the addresses that the budget has dropped.
std::string profile_function_lines(const ProfileSums& sums,
                                   const std::unordered_set<std::uint64_t>& dropped);
/// `utracefs/profile_paths`.
std::string profile_path_lines(const ProfileSums& sums);
/// `utracefs/profile_others`.
std::string profile_sample_lines(const ProfileSums& sums);
/// Most of `utracefs/profile_stats`.
std::string profile_count_lines(const ProfileSums& sums);
/// `trace_stat/functionN`, without the functions whose average is below `threshold`.
std::string trace_stat_lines(const ProfileSums& sums, std::uint32_t cpu, std::uint64_t threshold);

}  // namespace utracefs::fs
