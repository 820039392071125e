#include "probes/agent/session.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sys/mman.h>

#include <cerrno>

#include "probes/agent/notes.h"
#include "probes/agent/permissions.h"
#include "probes/agent/regions.h"
#include "probes/agent/survey.h"
#include "probes/agent/thread.h"
#include "probes/libc/program.h"

namespace utracefs::agent {
namespace {

EngineAddress engine_address;
std::uint32_t last_session = kGateClosed;
long session_pid;
bool joined;
/// Only the regions' headers are mapped, for good. The hooks still run.
bool dormant;

Obstacle obstacle_of(int error) {
  switch (error) {
    case EAGAIN:
    case ETIMEDOUT:
      return Obstacle::kNoAnswer;
    case EMFILE:
      return Obstacle::kDescriptorLimit;
    case ENOMEM:
      return Obstacle::kNoMemory;
    default:
      return Obstacle::kEngineOutOfReach;
  }
}

/// A signal handler must not find our descriptors open, or leave them so.
bool rejoin() {
  const SignalsBlocked blocked;
  return start_session({engine_address, shared_mood()}, Hello::Kind::kFork, -1) == 0;
}

Obstacle obstacle_to_rejoining() {
  if (dormant) return Obstacle::kAddressLimit;
  if (!process.may_call_kernel()) return Obstacle::kFilter;
  if (is_ahead_of_hooks()) return Obstacle::kNoAnswer;  // a library may have added a filter unseen
  // A signal handler may have forked inside a probe's handler, which must not lose its record.
  const bool in_handler = this_thread.frame != nullptr || this_thread.joining;
  return in_handler ? Obstacle::kForkedInHandler : Obstacle::kNone;
}

int introduce(Handshake& handshake, Hello::Kind kind, Hello::Help help, Patience::Mood mood) {
  // This fails after a setuid or a chroot, and the engine then tries for itself. It comes first,
  // so that the engine wakes only once, to a connection that has already spoken. Descriptors that
  // pile up at a stopped engine would count against what the user's programs may send.
  const RawFd memory(mood == Patience::Mood::kDoubtful
                         ? -1
                         : system_call(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC));
  const int error = handshake.connect();
  return error != 0 ? error : handshake.send_hello(kind, help, memory.get());
}

/// Returns what Handshake::receive does, or ENOMEM.
int receive_regions(Handshake& handshake, Hello::Kind kind, Patience::Mood mood, int placement) {
  RawFd regions[Reply::kFdCount];
  const int error = handshake.receive(regions, mood);
  if (error > 0) return error;
  const bool mapped = (kind == Hello::Kind::kFork || map_engine_regions(regions)) &&
                      map_regions(regions, placement);
  return mapped ? error : ENOMEM;
}

/// For a new program that has been given its regions in advance.
int await_welcome(Handshake& handshake, Patience::Mood mood) {
  RawFd none[Reply::kFdCount];
  const int error = handshake.receive(none, mood);
  if (error != 0) unmap_regions();
  return error;
}

bool has_one_thread() {
  char buffer[2048];
  return libc::number_after(libc::read_start("/proc/self/status", buffer), "\nThreads:") == 1;
}

}  // namespace

void prepare_process(std::uint64_t limit) {
  process.geometry = geometry_within(limit);
  gate.close();
}

int start_session(const Invitation& invitation, Hello::Kind kind, int socket, Hello::Help help) {
  Handshake handshake(invitation.address, socket);
  if (dormant) return ENOMEM;
  bool keep_old_regions = false;
  if (kind != Hello::Kind::kFork) {
    if (gate.is_open() && process.engine_lives() && info.detached == 0) return EEXIST;
    gate.close();
    keep_old_regions = this_thread.frame != nullptr || !handlers_have_left();
    if (failed(system_call(SYS_madvise, &gate, sizeof gate, MADV_WIPEONFORK))) return ENOSYS;
  }
  joined = false;
  engine_address = invitation.address;
  session_pid = system_call(SYS_getpid);
  process.needs_fence =
      system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) != 0;

  if (const int error = introduce(handshake, kind, help, invitation.mood)) {
    if (kind == Hello::Kind::kFork) leave_note(obstacle_of(error));
    return error;
  }
  int error = receive_regions(handshake, kind, invitation.mood, keep_old_regions ? 0 : MAP_FIXED);
  if (error == Reply::kMapRegions) error = await_welcome(handshake, invitation.mood);
  if (error != 0) {
    handshake.give_up(obstacle_of(error));
    if (error == ETIMEDOUT) share_outcome(false);
    return error;
  }
  info.detached = 0;
  joined = true;
  gate.session.store(++last_session, std::memory_order_release);  // pairs with Section
  return 0;
}

void decline(const Invitation& invitation, Obstacle obstacle) {
  Handshake handshake(invitation.address, -1);
  RawFd none[Reply::kFdCount];
  // The answer shows that the engine has logged it, before the program can end.
  if (handshake.connect() == 0 && handshake.send_failure(obstacle) == 0) {
    handshake.receive(none, invitation.mood);
  }
}

const EngineAddress& joined_engine() { return engine_address; }

bool is_target() { return joined && info.detached == 0; }

void fit_address_space(std::uint64_t limit) {
  static std::atomic<bool> busy;
  const Geometry smaller = geometry_within(limit);
  const bool too_small = limit < libc::kLeastAddressRoom;
  // A vfork child has its parent's memory, but a limit of its own.
  if ((smaller.shrink <= process.geometry.shrink && !too_small) || process.control == nullptr ||
      obstacle_to_rejoining() != Obstacle::kNone || system_call(SYS_getpid) != session_pid ||
      busy.exchange(true)) {
    return;
  }
  const std::uint32_t session = gate.session.exchange(kGateClosed);
  if (!handlers_have_left()) {
    gate.session.store(session);
    busy = false;
    return;
  }
  shrink_regions(smaller);
  if (session > kGateClosed) {
    ArenaTrim trim;
    if (rejoin()) trim.unmap_tails();
  }
  // Another thread could be on its way into a handler.
  if (too_small && has_one_thread()) {
    const SignalsBlocked blocked;
    if (gate.is_open()) leave_note(Obstacle::kAddressLimit);
    gate.close();
    dormant = true;
    keep_only_headers();
  }
  busy = false;
}

void rejoin_after_fork() {
  std::uint32_t wiped = kGateWiped;
  if (!gate.session.compare_exchange_strong(wiped, kGateClosed) || process.control == nullptr) {
    return;
  }
  joined = false;
  this_thread.vfork_checks = 0;
  if (process.may_call_kernel() && !is_ahead_of_hooks()) session_pid = system_call(SYS_getpid);
  // A child that stays untraced keeps its hooks, so its own children try again.
  if (info.detached == 0 && process.engine_lives()) {
    const Obstacle obstacle = obstacle_to_rejoining();
    if (obstacle == Obstacle::kNone && rejoin()) return;
    if (obstacle != Obstacle::kNone) leave_note(obstacle);
  }
  if (!dormant) hide_parents_records();
}

}  // namespace utracefs::agent
