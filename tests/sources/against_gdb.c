// Ordinary code of many kinds, for scripts/compare-with-gdb. That script takes a line at the margin
// that ends in a brace for a function's head, and a name's first line for its declaration.
#include <stdlib.h>
#include <string.h>

enum colour { RED, GREEN, BLUE };
struct span {
  int from;
  int to;
};
struct node {
  struct node *next;
  long key;
  unsigned char tag : 3;
  unsigned char rest : 5;  // gcc 14 describes a copy of `tag` as this whole byte
};

volatile long sink;
volatile int seed = 5;

__attribute__((noinline)) void note(long what) {
  sink = what;
}

static inline int clamp(int value, int low, int high) {
  int raised = value < low ? low : value;
  note(raised);
  return raised > high ? high : raised;
}

__attribute__((noinline)) unsigned long hash(const char *text, unsigned char salt) {
  unsigned long state = 5381 + salt;
  int length = 0;
  while (text[length] != 0) {
    char letter = text[length];
    state = state * 33 + (unsigned long)letter;
    note((long)state + letter);
    length++;
  }
  note(length + salt);
  return state;
}

__attribute__((noinline)) double mean(const int *items, int count, float scale) {
  double sum = 0;
  long largest = -1000;
  for (int i = 0; i < count; i++) {
    int item = items[i];
    sum += item * (double)scale;
    if (item > largest) {
      largest = item;
      note(largest);
    }
  }
  double result = sum / count;
  note((long)result);
  return result + (double)largest;
}

__attribute__((noinline)) long width(struct span range, short step, enum colour shade) {
  struct span inner = {range.from + step, range.to - step};
  long steps = 0;
  for (int at = inner.from; at < inner.to; at += step) {
    steps += clamp(at, -3, 9);
    note(steps);
  }
  switch (shade) {
    case RED:
      steps += hash("red", (unsigned char)step) % 7;
      break;
    case GREEN:
      steps -= rand() % 3;
      break;
    default:
      note(inner.to);
  }
  return steps * range.to + shade;
}

__attribute__((noinline)) long crowd(int a, long b, short c, char d, unsigned e, long f, int g, long h) {
  long left = a * b - c;
  unsigned right = e / 3 + (unsigned)d;
  note(left);
  long both = left ^ right;
  int rest = g - (int)(h % 5);
  note(both + f);
  long doubled = rest * 2L;
  note(doubled + a + b + c + d + e);
  return both + rest + f + g + h;
}

__attribute__((noinline)) int depth(int level, long carried) {
  int below = 0;
  if (level > 0) {
    long next = carried * 3 - level;
    below = depth(level - 1, next);
    note(next);
  }
  note(carried);
  return below + level;
}

__attribute__((noinline)) long walk(struct node *head, long wanted) {
  int visited = 0;
  long found = -1;
  for (struct node *each = head; each != NULL; each = each->next) {
    long key = each->key;
    unsigned tag = each->tag;
    visited++;
    if (key == wanted) {
      found = tag;
      note(found);
    }
    note(key + tag);
  }
  return found * visited;
}

__attribute__((noinline)) int run(void) {
  int base = seed;
  int numbers[5] = {base, -base, 3 * base, 7, base + 20};
  struct node last = {NULL, base + 1, 6};
  struct node first = {&last, base, 2};
  long outcome = (long)hash("probe", (unsigned char)(base + 200));
  outcome += (long)mean(numbers, base, 0.25F * (float)base);
  for (int round = 0; round < base - 2; round++) {
    struct span limits = {-base - round, base * 3};
    outcome += width(limits, (short)(base - 2 + round), (enum colour)round);
    outcome -= crowd(round, -base, (short)outcome, (char)('a' + round), 40U * base, base, -round, 9 * base);
    note(outcome);
  }
  outcome += depth(base - 2, base) + walk(&first, base + 1);
  note(outcome + clamp(base, 0, 3));
  return 0;
}

// The script knows by this pattern what optimized code has not yet stored.
__attribute__((noinline)) void mark_stack(void) { volatile char area[8192]; for (int i = 0; i < 8192; i++) area[i] = 0x5a; }

int main(void) { mark_stack(); return run(); }
