#pragma once

#include <optional>

#include "probes/engine/process/shared_memory.h"

namespace utracefs::probes {

/// What a target's loader had done at one moment; see agent::Loader.
struct LoaderState {
  std::uint32_t serial = 0;
  std::uint32_t unloads = 0;
  bool relocating = false;
};

/// The engine's side of the handshake with a target's dynamic loader: it tells when the list of
/// modules is out of date, keeps modules mapped while they are patched, and lets a waiting dlopen
/// go on. A worker thread may use a copy.
class LoaderWatch {
 public:
  /// While one exists, no module is unmapped and no dlopen returns.
  class Pin {
   public:
    explicit Pin(const LoaderWatch& watch);
    ~Pin();
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;

    /// If not, a module of the list may have gone already.
    bool holds() const { return holds_; }

   private:
    std::atomic<std::uint32_t>& count_;
    bool holds_;
  };

  explicit LoaderWatch(std::shared_ptr<const SharedMemory> shared) : shared_(std::move(shared)) {}

  LoaderState read() const;
  /// Whether a module may have gone since `state` was read.
  bool has_unloaded_since(LoaderState state) const;
  /// Flags in memory that has been overwritten mean nothing, and must not keep jumps in the code.
  void distrust() { distrusted_ = true; }

  /// Whether the engine's list of modules is the loader's.
  bool is_current() const { return !in_doubt_ && known_ && known_->serial == read().serial; }
  std::uint32_t listed_serial() const { return known_ ? known_->serial : 0; }
  /// The loader may have moved unobserved, so the list is not current until the next one.
  void doubt() { in_doubt_ = true; }
  bool is_in_doubt() const { return in_doubt_; }
  /// A list has been made at `state`. Its modules with ids from `first_new_id` on are new.
  void note_list(LoaderState state, std::uint64_t first_new_id);

  /// Under a Pin: whether the loader has not yet let any thread into the module with that id.
  bool is_unentered(std::uint64_t id) const;

  /// Whether dlopen waits for the engine.
  void set_waiting(bool waits) const;
  /// Tells a waiting loader to go on, or to be patient.
  void release() const;
  void reassure() const;

 private:
  /// The modules that the loader was waiting with when we found them.
  struct Catch {
    std::uint32_t serial;
    std::uint64_t first_id;
  };

  std::shared_ptr<const SharedMemory> shared_;
  std::optional<LoaderState> known_;
  std::optional<Catch> caught_;
  bool distrusted_ = false;
  bool in_doubt_ = false;
};

}  // namespace utracefs::probes
