#pragma once

extern "C" {
long versioned(long number);
long chosen(long number);
long call_statics(long number);
}

long global_function(long number);

namespace names {

long overloaded(long number);
long overloaded(const char* text, long number);

struct Widget {
  long size;
  long resize(long number) const;
};

}  // namespace names
