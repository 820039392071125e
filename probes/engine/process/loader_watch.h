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
/// go on.
class LoaderWatch {
 public:
  /// The part that a worker thread may use.
  struct View {
    LoaderState read() const;
    /// Whether a module may have gone since `state` was read.
    bool has_unloaded_since(LoaderState state) const;

    std::shared_ptr<const SharedMemory> shared;
    /// Flags in memory that has been overwritten mean nothing, and must not keep jumps in the code.
    bool distrusted = false;
  };

  /// No module is unmapped while one exists.
  class Pin {
   public:
    explicit Pin(std::shared_ptr<const SharedMemory> shared);
    ~Pin();
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;

   private:
    std::shared_ptr<const SharedMemory> shared_;
  };

  explicit LoaderWatch(std::shared_ptr<const SharedMemory> shared) : view_{std::move(shared)} {}

  const View& view() const { return view_; }
  void distrust() { view_.distrusted = true; }

  /// Whether the engine's list of modules is the loader's.
  bool is_current() const { return !in_doubt_ && known_ && known_->serial == view_.read().serial; }
  /// Whether a module may have been unloaded since that list was made.
  bool has_unloaded() const { return !known_ || view_.has_unloaded_since(*known_); }
  /// The loader may have moved unobserved, so the list is not current until the next one.
  void doubt() { in_doubt_ = true; }
  bool is_in_doubt() const { return in_doubt_; }
  /// A list has been made at `state`. Its modules with ids from `first_new_id` on are new.
  void note_list(LoaderState state, std::uint64_t first_new_id);

  /// Fails with kTryAgain if a module of the list may have gone already.
  Result<std::shared_ptr<Pin>> pin();
  /// While pinned: whether the loader has not yet let any thread into the module with that id.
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

  View view_;
  std::optional<LoaderState> known_;
  std::optional<Catch> caught_;
  std::weak_ptr<Pin> pin_;
  bool in_doubt_ = false;
};

}  // namespace utracefs::probes
