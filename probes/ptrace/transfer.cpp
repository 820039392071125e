#include "probes/ptrace/transfer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <csignal>

#include "probes/base/task.h"
#include "probes/ptrace/seccomp.h"

namespace utracefs::probes {
namespace {

/// How a system call describes its bytes. The arguments come in this order, from `first`.
struct TransferForm {
  enum class Shape : std::uint8_t { kBuffer, kVector, kMessage, kCountOnly };
  enum class Direction : std::uint8_t { kIn, kOut };

  std::int64_t number;
  Shape shape;
  Direction direction;
  std::size_t first;
  std::size_t flags;  ///< The index of the MSG_ flags, or 0.
};

const TransferForm* transfer_form(const SystemCall& call) {
  using enum TransferForm::Shape;
  using enum TransferForm::Direction;
  static constexpr std::array<TransferForm, 10> kForms{{
      {SYS_write, kBuffer, kOut, 1, 0},
      {SYS_writev, kVector, kOut, 1, 0},
      {SYS_sendto, kBuffer, kOut, 1, 3},
      {SYS_sendmsg, kMessage, kOut, 1, 2},
      {SYS_sendfile, kCountOnly, kOut, 2, 0},
      {SYS_read, kBuffer, kIn, 1, 0},
      {SYS_readv, kVector, kIn, 1, 0},
      {SYS_recvfrom, kBuffer, kIn, 1, 3},
      {SYS_recvmsg, kMessage, kIn, 1, 2},
      {SYS_getrandom, kBuffer, kIn, 0, 0},
  }};
  const auto* form = std::ranges::find(kForms, call.number, &TransferForm::number);
  return form == kForms.end() ? nullptr : form;
}

bool is_stream_socket(const std::string& path) {
  std::array<char, 32> name{};
  ::getxattr(path.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  const std::string_view protocol = name.data();
  return protocol.find("TCP") != std::string_view::npos || protocol == "UNIX-STREAM";
}

std::string descriptor_path(pid_t tid, const SystemCall& call) {
  return task_path(tid, fmt::format("fd/{}", static_cast<int>(call.arguments[0])));
}

/// The file may be on the mount that this process serves, so this asks nothing of its file system.
struct statx kind_of_file(const std::string& path) {
  struct statx file{};
  ::statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE, &file);
  return file;
}

/// Whether the kernel keeps at it until all `size` bytes are moved, yet may return with a part.
bool moves_all_in_parts(pid_t tid, const SystemCall& call, const TransferForm& form,
                        std::uint64_t size) {
  if (call.number == SYS_getrandom) return true;
  const std::uint64_t flags = form.flags == 0 ? 0 : call.arguments[form.flags];
  if ((flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) != 0) return false;

  const int fd = static_cast<int>(call.arguments[0]);
  const std::string path = descriptor_path(tid, call);
  const struct statx file = kind_of_file(path);
  const auto blocks = [&] {
    const std::string info = read_task_file(tid, fmt::format("fdinfo/{}", fd));
    return (numeric_field(info, "flags", 8) & O_NONBLOCK) == 0;
  };
  const bool writes = form.direction == TransferForm::Direction::kOut;
  if (S_ISFIFO(file.stx_mode)) {
    return writes && call.number != SYS_sendfile && size > PIPE_BUF && blocks();
  }
  if (S_ISSOCK(file.stx_mode)) {
    return (writes || (flags & MSG_WAITALL) != 0) && is_stream_socket(path) && blocks();
  }
  if (!S_ISCHR(file.stx_mode)) return false;
  const unsigned major = file.stx_rdev_major;
  const unsigned minor = file.stx_rdev_minor;
  const bool is_terminal = major == 4 || major == 5 || (major >= 136 && major <= 143);
  const bool is_zero_or_random = major == 1 && (minor == 5 || minor == 8 || minor == 9);
  return writes ? is_terminal && blocks() : is_zero_or_random;
}

std::vector<Transfer::Piece> read_pieces(const RemoteMemory& memory, const SystemCall& call,
                                         const TransferForm& form) {
  RemoteAddress address{call.arguments[form.first]};
  std::uint64_t count = call.arguments[form.first + 1];
  if (form.shape == TransferForm::Shape::kBuffer) return {{address, count}};
  if (form.shape == TransferForm::Shape::kCountOnly) return {{{}, count}};
  if (form.shape == TransferForm::Shape::kMessage) {
    const auto header = memory.load<msghdr>(address);
    if (!header) return {};
    address.value = reinterpret_cast<std::uintptr_t>(header->msg_iov);
    count = header->msg_iovlen;
  }
  if (count > IOV_MAX) return {};
  std::vector<Transfer::Piece> pieces(count);
  if (!memory.read(address, {reinterpret_cast<std::uint8_t*>(pieces.data()),
                             count * sizeof(Transfer::Piece)})) {
    return {};
  }
  return pieces;
}

}  // namespace

bool Transfer::may_be(const SystemCall& call) { return transfer_form(call) != nullptr; }

std::optional<Transfer> Transfer::of(pid_t tid, const RemoteMemory& memory,
                                     const SystemCall& call) {
  const TransferForm* form = transfer_form(call);
  if (form == nullptr) return std::nullopt;
  Transfer transfer;
  transfer.call_ = call;
  transfer.pieces_ = read_pieces(memory, call, *form);
  if (transfer.size() < 2 || !moves_all_in_parts(tid, call, *form, transfer.size())) {
    return std::nullopt;
  }
  if (form->direction == TransferForm::Direction::kOut &&
      S_ISSOCK(kind_of_file(descriptor_path(tid, call)).stx_mode)) {
    transfer.note_socket_write(tid);
  }
  return transfer;
}

void Transfer::note_socket_write(pid_t tid) {
  writes_to_socket_ = true;
  const std::size_t flags = transfer_form(call_)->flags;
  const std::uint64_t ignored = numeric_field(read_task_file(tid, "status"), "SigIgn", 16);
  // sendfile writes in many parts, each of which may raise it.
  must_avoid_sigpipe_ = call_.number != SYS_sendfile && (ignored & signal_bit(SIGPIPE)) == 0 &&
                        (flags == 0 || (call_.arguments[flags] & MSG_NOSIGNAL) == 0);
  has_own_filter_ = has_filter_of_its_own(tid);
}

SystemCall Transfer::quiet_call() const {
  if (!must_avoid_sigpipe_ || has_own_filter_) return call_;
  SystemCall call = call_;
  if (call.number == SYS_write) call = {SYS_sendto, {call.arguments[0]}};
  if (call.number == SYS_writev) call = {SYS_sendmsg, {call.arguments[0]}};
  call.arguments[transfer_form(call)->flags] |= MSG_NOSIGNAL;
  return call;
}

std::uint64_t Transfer::room_for_rest() const {
  return pieces_.size() * sizeof(Piece) + sizeof(msghdr);
}

std::optional<Transfer> Transfer::cut_short(pid_t tid, const RemoteMemory& memory,
                                            const ThreadState& state) {
  if (!state.is_64_bit() || state.result() <= 0) return std::nullopt;
  std::optional<Transfer> transfer = of(tid, memory, state.call());
  const auto done = static_cast<std::uint64_t>(state.result());
  return transfer && done < transfer->size() ? transfer : std::nullopt;
}

std::uint64_t Transfer::size() const {
  std::uint64_t total = 0;
  for (const Piece& piece : pieces_) total += piece.size;
  return total;
}

Result<SystemCall> Transfer::rest(std::uint64_t done, const Place& place) const {
  std::vector<Piece> left;
  for (const Piece& piece : pieces_) {
    const std::uint64_t skipped = std::min(done, piece.size);
    done -= skipped;
    if (skipped < piece.size) left.push_back({piece.address + skipped, piece.size - skipped});
  }
  if (left.empty()) return Error{EINVAL, "nothing is left of the transfer"};

  SystemCall call = quiet_call();
  const TransferForm& form = *transfer_form(call);
  if (form.shape == TransferForm::Shape::kBuffer) {
    call.arguments[form.first] = left[0].address.value;
  }
  if (form.shape == TransferForm::Shape::kBuffer || form.shape == TransferForm::Shape::kCountOnly) {
    call.arguments[form.first + 1] = left[0].size;
    return call;
  }
  auto address =
      place({reinterpret_cast<const std::uint8_t*>(left.data()), left.size() * sizeof(Piece)});
  UTRACEFS_TRY(address);
  if (form.shape == TransferForm::Shape::kVector) {
    call.arguments[form.first + 1] = left.size();
  } else {
    // The name and the control messages went with the first part.
    msghdr header{};
    header.msg_iov = std::bit_cast<iovec*>(address->value);
    header.msg_iovlen = left.size();
    address = place({reinterpret_cast<const std::uint8_t*>(&header), sizeof header});
    UTRACEFS_TRY(address);
  }
  call.arguments[form.first] = address->value;
  return call;
}

}  // namespace utracefs::probes
