# CPUs, the ends of a field's range, and the corners of patterns.
define_item
on fx/item
matches 'cpu >= 0' 'CPU < 0' 'common_cpu & CPUS{0-N}' 'cpu & CPUS{all}' 'cpu & 1' 'n & CPUS{0-1}' 'n == CPUS{1}' 'n != CPUS{1}' 'n == CPUS{0,1}' 'n != CPUS{0-1}' \
	'n & CPUS{0-1:1/2}' 'id < -2147483648' 'id <= 2147483647' 'id > 2147483648' 'size < 0' 'size > 0xffffffffffffffff' 'size <= 18446744073709551615' 'id & -8' \
	'name ~ ""' 'name ~ "!"' 'name ~ "\apple"' 'name ~ "[^a]*"' 'name ~ "[]a]*"' 'name ~ "[a*"' 'name ~ "*[a-]"' 'name ~ "**r*r**"' 'name ~ "cherry?*"'
try events/fx/item/filter 'cpu & CPUS0' 'cpu & CPUS{0' 'cpu & CPUS{}' 'cpu & CPUS{1-0}' 'cpu & CPUS{99999}' 'cpu < CPUS{0}' 'name == CPUS{0}' 'comm == 1' 'cpu == "0"' \
	'id.function == main' 'size.function < main' 'size.function == no_such_function' 'size.function == 1x' 'size.function == 1'
