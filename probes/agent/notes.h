#pragma once

#include "probes/abi/notes.h"

#pragma GCC visibility push(hidden)

/// The agent's side of abi/notes.h. Under a seccomp filter it makes no system call.
namespace utracefs::agent {

/// Null until the process has joined an engine. A forked child keeps its parent's.
extern Notes* notes;
/// The path that this program was run by.
extern Note own_program;

/// Counts and names what is not traced in this process.
void leave_note(Obstacle obstacle, std::string_view file = own_program.file);

/// Counts and names a program that is about to run untraced. A successful exec never destroys this,
/// and so lets the note stand.
class ExecNote {
 public:
  ExecNote(Obstacle obstacle, std::string_view program);
  ~ExecNote();
  ExecNote(const ExecNote&) = delete;
  ExecNote& operator=(const ExecNote&) = delete;

 private:
  std::atomic<std::uint32_t>* state_ = nullptr;
  std::uint32_t written_ = 0;
  bool without_slot_ = false;
};

}  // namespace utracefs::agent

#pragma GCC visibility pop
