// The shapes, in a position-independent executable.
// compile: -fPIE
// link: -pie -Wl,-z,notext
#include "tests/programs/shapes.h"

int main() { serve_shapes(); }
