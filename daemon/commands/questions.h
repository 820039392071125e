#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "daemon/session/question.h"
#include "daemon/words.h"

/// The subcommands that need no mount. Each reports its own errors and returns an exit status.
namespace utracefs::cli {

/// Each subcommand takes only some of these.
struct Request {
  Subject subject;
  Words words;  ///< Probes or patterns.
  bool json = false;
  Words output_files;
  std::string topic;   ///< Of utracefs/source, for `list`.
  bool lines = false;  ///< Whether functions and frames get their FILE:LINE.

  bool stack = false;
  std::string histogram_keys;

  std::optional<double> overhead;  ///< In percent.
  std::uint16_t depth = 0;
  std::chrono::nanoseconds min_time{};
  Words under;
  std::optional<std::size_t> top;
};

int list(const Request& request);
int trace(const Request& request);
int graph(const Request& request);
int profile(const Request& request);

}  // namespace utracefs::cli
