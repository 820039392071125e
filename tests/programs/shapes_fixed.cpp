// The shapes, in an executable with a fixed address, whose pointers have no relocations.
// compile: -fno-pie
// link: -no-pie
#include "tests/programs/shapes.h"

int main() { serve_shapes(); }
