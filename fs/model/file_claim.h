#pragma once

#include <memory>

#include "fs/model/event_file.h"

namespace utracefs::fs {

/// One count of an EventFile's, given back on destruction. Under the DrainLock.
template <auto Take, auto GiveBack>
class FileClaim {
 public:
  FileClaim() = default;
  explicit FileClaim(EventFile& file) : file_(&file) { (file.*Take)(); }

  EventFile* get() const { return file_.get(); }

 private:
  struct Release {
    void operator()(EventFile* file) const { (file->*GiveBack)(); }
  };

  std::unique_ptr<EventFile, Release> file_;
};

using ArmedClaim = FileClaim<&EventFile::hold, &EventFile::release>;
using PinClaim = FileClaim<&EventFile::pin, &EventFile::unpin>;
using TracingClaim = FileClaim<&EventFile::share_tracing, &EventFile::unshare_tracing>;
using StackClaim = FileClaim<&EventFile::want_stack, &EventFile::unwant_stack>;

}  // namespace utracefs::fs
