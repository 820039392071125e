#pragma once

#include "probes/engine/bind/fetch_program.h"
#include "probes/engine/bind/probe.h"
#include "probes/engine/bind/record_store.h"
#include "probes/engine/plan/site_map.h"

namespace utracefs::probes {

class Bindings;
class FileBindings;

/// A probe's sieve, as the handlers of one binding run it.
struct BoundSieve {
  Bindings* owner = nullptr;
  std::shared_ptr<FileBindings> file;
  std::shared_ptr<SieveForm> form;
  SlotCache::Slot steps;
};

/// One probe at one site, in every process whose program admits it.
struct Binding : std::enable_shared_from_this<Binding> {
  Bindings* owner = nullptr;
  ProbeId probe_id{};
  Probe* probe = nullptr;  ///< Null once it has been retired.
  std::shared_ptr<FileBindings> file;
  Site* site = nullptr;
  Binding* previous = nullptr;  ///< The site's list, as its handlers walk it.
  Binding* next = nullptr;
  std::uint32_t number = 0;
  std::uint32_t programs = 0;  ///< How many have it.
  SlotCache::Slot record;
  std::unique_ptr<HitSource> source;
  std::unique_ptr<BoundSieve> sieve;  ///< Null if it has none.
  /// The other files whose addresses its fetches use, or null.
  std::unique_ptr<std::vector<std::shared_ptr<FileBindings>>> anchors;
  agent::Pool::Shape pool_shape{};  ///< Without objects if its calls need no instance.
  ImageAddress counter;             ///< See FileLocation. 0 for none.
  bool on_return = false;
  bool enabled = false;
  bool quick = false;  ///< Whether it suits QuickRecords.
};

/// The sites of one binary, each with its list of bindings in the RecordStore.
///
/// All processes that map the binary share one. There are further ones for a second load in the
/// same process, and for a process that comes with patches of unknown origin.
class FileBindings {
 public:
  /// Fails if the store has no room for another file.
  static Result<std::shared_ptr<FileBindings>> create(std::shared_ptr<RecordStore> store,
                                                      std::shared_ptr<Binary> binary);
  ~FileBindings();
  FileBindings(const FileBindings&) = delete;
  FileBindings& operator=(const FileBindings&) = delete;

  /// Where a process's control region has the bias of this file.
  std::uint32_t number() const { return number_; }
  SiteMap& sites() { return sites_; }
  const SiteMap& sites() const { return sites_; }

  /// The sites of the binary's hooks, which are wanted for good. It must have been analysed.
  const std::vector<Site*>& hooks();

  const Binding* first(const Site& site) const {
    return site.number < lists_.size() ? lists_[site.number].first : nullptr;
  }
  /// The offset of the word that leads to the site's first record, or 0.
  std::uint32_t list_offset(const Site& site) const;
  /// Makes room for the site's list.
  Result<void> reserve_list(const Site& site);
  /// Publishes a finished record, at the place in its site's list that Linux would give it.
  void link(Binding& binding);
  /// Its own link stays, for a handler that is on it now.
  void unlink(Binding& binding);

 private:
  static constexpr std::uint32_t kListsPerSlot = SlotCache::kMinSize / sizeof(std::uint32_t);

  struct List {
    Binding* first = nullptr;
    Binding* last = nullptr;
  };

  FileBindings(std::shared_ptr<RecordStore> store, std::shared_ptr<Binary> binary,
               std::uint32_t number)
      : store_(std::move(store)), number_(number), sites_(std::move(binary)) {}

  /// Makes `before`, or the list's start if that is null, lead to `after`.
  void join(const Site& site, Binding* before, Binding* after);

  std::shared_ptr<RecordStore> store_;
  std::uint32_t number_;
  SiteMap sites_;
  std::vector<List> lists_;  ///< By site.
  std::vector<SlotCache::Slot> list_slots_;
  std::optional<std::vector<Site*>> hooks_;
};

}  // namespace utracefs::probes
