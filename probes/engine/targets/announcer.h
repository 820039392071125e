#pragma once

#include <map>

#include "probes/engine.h"
#include "probes/engine/modules/program.h"

namespace utracefs::probes {

/// Tells the engine's user of each binary that targets load, once; see Engine::on_new_binary.
class Announcer {
 public:
  explicit Announcer(Loop& loop) : loop_(loop) {}

  bool is_listening() const { return listener_ != nullptr; }

  void listen(Engine::OnNewBinary listener) {
    if (listener && listener_) {
      // The targets that are waiting go on waiting.
      std::erase_if(announced_, [](const auto& entry) { return entry.second.is_set(); });
      *listener_ = std::move(listener);
      return;
    }
    for (const auto& [binary, answered] : std::exchange(announced_, {})) answered.set();
    listener_ = listener ? std::make_shared<Engine::OnNewBinary>(std::move(listener)) : nullptr;
  }

  /// The latch is set once the listener is done with the module's binary. There must be one.
  Latch announce(const Module& module) {
    if (const auto known = announced_.find(module.binary); known != announced_.end()) {
      return known->second;
    }
    std::erase_if(announced_, [](const auto& entry) { return entry.first.expired(); });
    Latch answered = announced_[module.binary];
    loop_.post([listener = std::weak_ptr(listener_), answered,
                binary = NewBinary{std::string(module.name()), module.executable}] {
      if (const auto call = listener.lock()) (*call)(binary, answered.setter());
    });
    return answered;
  }

 private:
  Loop& loop_;
  std::shared_ptr<Engine::OnNewBinary> listener_;
  std::map<std::weak_ptr<Binary>, Latch, std::owner_less<>> announced_;
};

}  // namespace utracefs::probes
