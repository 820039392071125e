#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "probes/engine/write/stencil.h"

namespace utracefs::probes {

/// Remembers which code the last new program was asked to patch itself, so that the next can begin
/// while the engine is still finding out what it is.
///
/// A forecast serves one program. It is renewed only if that gets such a request too.
class CodeForecast {
 public:
  /// Sends the forecast, if there is one. Use the result for all further messages to that agent.
  TellAgent open(TellAgent tell_agent) const {
    if (auto forecast = state_->exchange(std::nullopt)) {
      forecast->error = agent::Reply::kExpectCode;
      tell_agent(*forecast);
    }
    return [state = state_, tell = std::move(tell_agent)](const agent::Reply& reply) {
      tell(reply);
      if (reply.error == agent::Reply::kOpenCode) state->exchange(reply);
    };
  }

 private:
  struct State {
    std::optional<agent::Reply> exchange(const std::optional<agent::Reply>& next) {
      const std::scoped_lock lock(mutex);
      return std::exchange(last, next);
    }

    std::mutex mutex;
    std::optional<agent::Reply> last;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace utracefs::probes
