// Uses libtracefs alone to probe twice() in an instance, runs the command in its argument, and
// prints the argument of each record, decoded from the raw pages.
// Its header converts an int to an enum, as only C allows.
// compile: -fpermissive -isystem/usr/include/tracefs -isystem/usr/include/traceevent
// link: -ltracefs -ltraceevent
extern "C" {
#include <tracefs.h>
}

#include "tests/lib/program.h"

namespace {

int print_number(tep_event* event, tep_record* record, int /*cpu*/, void* /*context*/) {
  unsigned long long number = 0;
  CHECK(tep_get_field_val(nullptr, event, "number", record, &number, 0) == 0);
  std::printf("%s %llu\n", event->name, number);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  tracefs_dynevent* probe =
      tracefs_kprobe_alloc("client", "twice", "doubler:twice", "number=$arg1:u64");
  CHECK(probe != nullptr && tracefs_dynevent_create(probe) == 0);
  tracefs_dynevent** listed = tracefs_dynevent_get_all(TRACEFS_DYNEVENT_KPROBE, "client");
  CHECK(listed != nullptr && listed[0] != nullptr && listed[1] == nullptr);

  tracefs_instance* instance = tracefs_instance_create("client");
  tep_handle* formats = tracefs_local_events(nullptr);
  CHECK(instance != nullptr && formats != nullptr);
  tep_event* event = tep_find_event_by_name(formats, "client", "twice");
  CHECK(event != nullptr && tracefs_event_filter_apply(instance, event, "number >= 2") >= 0);
  CHECK(tracefs_event_enable(instance, "client", "twice") == 0);

  CHECK(std::system(argv[1]) == 0);
  CHECK(tracefs_iterate_raw_events(formats, instance, nullptr, 0, print_number, nullptr) == 0);

  CHECK(tracefs_event_disable(instance, "client", "twice") == 0);
  CHECK(tracefs_instance_destroy(instance) == 0);
  CHECK(tracefs_dynevent_destroy(probe, false) == 0);
}
