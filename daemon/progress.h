#pragma once

#include <string>
#include <thread>

namespace utracefs::cli {

/// While it lives, and once a second has passed, shows what is awaited and for how long.
///
/// It writes only to a terminal, and erases its line at the end. It runs a thread, so do not fork
/// in its lifetime.
class Progress {
 public:
  explicit Progress(std::string activity);

 private:
  std::jthread display_;
};

}  // namespace utracefs::cli
