// What the checks of --kernel trace. It is C, so that it also builds as a musl program.

#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

long total;
static char bytes[65536];
static volatile sig_atomic_t told_to_stop;

static double now_ms(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

TRACED long work(long number, const char* word) {
  total += word[0] != 0;
  return 2 * number;
}
TRACED long ends_with_jump(long number) { return work(number, "jump"); }

TRACED long read_one(int fd) { return read(fd, bytes, 1) + 1; }
TRACED int sleeper(void) { return usleep(400000) + 1; }
TRACED int spinner(void) {
  const double end = now_ms(CLOCK_THREAD_CPUTIME_ID) + 400;
  while (now_ms(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (volatile int turn = 0; turn < 500000; ++turn) continue;
  }
  return 0;
}

static void call_work(long count) {
  for (long number = 1; number <= count; ++number) {
    if (work(number, "word") != 2 * number || ends_with_jump(-1) != -2) abort();
  }
}

static void stop(int signal) { told_to_stop = signal; }

// Prints how many it made. With a count of 0 it goes on until SIGTERM.
static void make_writes(long count, long size, long pause_us) {
  const int null = open("/dev/null", O_WRONLY);
  signal(SIGTERM, stop);
  long made = 0;
  for (; count != 0 ? made < count : !told_to_stop; ++made) {
    if (write(null, bytes, (size_t)size) != size) abort();
    if (pause_us != 0 && made % 16 == 0) usleep((useconds_t)pause_us);
  }
  printf("%ld\n", made);
}

// The child writes only once the parent is asleep in read_one.
static void read_from_child(void) {
  int ends[2];
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/stat", getpid());
  if (pipe(ends) != 0) abort();
  if (fork() == 0) {
    for (char stat[256] = ""; strstr(stat, ") S ") == NULL; usleep(20000)) {
      const int fd = open(path, O_RDONLY);
      if (read(fd, stat, sizeof stat - 1) < 0) abort();
      close(fd);
    }
    _exit(write(ends[1], "x", 1) != 1);
  }
  read_one(ends[0]);
  wait(NULL);
}

// It spins on one CPU with a rival.
static void sleep_and_spin(void) {
  sleeper();
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(0, &one);
  sched_setaffinity(0, sizeof one, &one);
  const pid_t rival = fork();
  while (rival == 0) continue;
  spinner();
  kill(rival, SIGKILL);
}

// As `echo TEXT >FILE`, and prints the milliseconds.
static void timed_write(const char* file, const char* text) {
  const double start = now_ms(CLOCK_MONOTONIC);
  const int fd = open(file, O_WRONLY | O_TRUNC);
  if (fd < 0 || dprintf(fd, "%s\n", text) < 0 || close(fd) != 0) abort();
  printf("%.2f\n", now_ms(CLOCK_MONOTONIC) - start);
}

int main(int argc, char** argv) {
  const char* const verb = argc > 1 ? argv[1] : "";
  if (strcmp(verb, "writes") == 0) {
    make_writes(atol(argv[2]), atol(argv[3]), argc > 4 ? atol(argv[4]) : 0);
  } else if (strcmp(verb, "read") == 0) {
    read_from_child();
  } else if (strcmp(verb, "split") == 0) {
    sleep_and_spin();
  } else if (strcmp(verb, "calls") == 0) {
    call_work(atol(argv[2]));
  } else if (strcmp(verb, "fork") == 0) {
    fork();
    call_work(atol(argv[2]));
    wait(NULL);
  } else if (strcmp(verb, "serve") == 0) {
    for (long count = 0; puts("ready") >= 0 && fflush(stdout) == 0 && scanf("%ld", &count) == 1;) {
      call_work(count);
    }
  } else if (strcmp(verb, "timed") == 0) {
    timed_write(argv[2], argv[3]);
  } else {
    return 2;
  }
  return 0;
}
