#pragma once

#include <unistd.h>

#include <cstdio>

#define CHECK(...) ::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline void check(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: %s does not hold\n", file, line, text);
  _exit(1);
}
