// Its constructor calls back into dweller.

extern "C" void construct_plugin();

namespace {

[[gnu::constructor]] void construct() { construct_plugin(); }

}  // namespace
