# A traced shell can start a program that brings an older glibc, as in a container or a vendor's bundle.
libs=$("$TESTS/oracle/debian-package" bullseye libc6)/lib/x86_64-linux-gnu
echo=$("$TESTS/oracle/debian-package" bullseye coreutils)/bin/echo
probe 'p:g/e libc:setlocale'
expect output ran "$(run dash -c "$libs/ld-2.31.so --library-path $libs $echo ran" 2>&1)"
holds "hits" "$(hits) >= 1"
