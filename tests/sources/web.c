// A small server, for probes in the terms of the source. A comment such as "at:sum" names a line.
#include <stdbool.h>
#include <stdlib.h>

enum method { GET, PUT, GONE = -2 };
struct user {
  int id;
  const char *name;
  char code[4];
};
struct request {
#ifdef OTHER_LAYOUT
  long padding[3];
#endif
  struct {
    long length;
  } body;
  struct user *user;
  enum method method;
  unsigned urgent : 1;
  int skew : 5;
  short ports[3];
  float weight;
};
struct pair {
  int first;
  double second;
};

long served = 100;
volatile long sink;

__attribute__((noinline)) int handle(struct request *req, unsigned char flags, double load) {
  served++;
  sink = flags + (long)load + (req != NULL ? req->body.length : 0);
  __asm__ volatile("" : : "r"(req) : "memory");  // so that the caller fills all of it in
  return -flags;
}

__attribute__((noinline)) struct pair many(int a, long b, bool c, short d, int e, int f, int g,
                                           float h, struct pair p) {
  sink = a + b + c + d + e + f + g;
  return (struct pair){p.first + 1, p.second * h};
}

static inline __attribute__((always_inline)) long mix(long n) {
  sink = n;  // at:mix
  return sink * 3;
}

__attribute__((noinline)) long total(int count, long unused) {
  long sum = 0;
  for (int i = 0; i < count; i++) {
    sum += mix(i);  // at:sum
  }
  sink = rand();
  return sum;  // at:done
}

int main(int argc, char **argv) {
  struct user ada = {7, "ada", {'a', 'b', 'c', 'd'}};
  struct request req = {.body = {512}, &ada, GONE, 1, -3, {80, 443, -1}, 0.1F};
  handle(&req, 200 + argc, 2.5);
  handle(argc > 5 ? &req : NULL, argc, argc);
  sink = many(argc, -argc, argc, argc + 3, argc + 4, argc + 5, argc + 6, argc * 0.5F,
              (struct pair){argc + 7, argc * 3.0}).first;
  total(argc + 4, (long)argv);
  sink = argc + 40;
  return mix(sink) == 0;
}
