// Functions whose names end like the copies that a C compiler makes. The use of C links it dynamically.
package main

// #include <stdlib.h>
import "C"

type Tree struct{}

var sum int

//go:noinline
func (t *Tree) clone() {
	for i := 0; i < 100000000; i++ {
		sum += i
	}
}

//go:noinline
func part() {
	for i := 0; i < 100000000; i++ {
		sum += i
	}
}

func main() {
	C.free(nil)
	(&Tree{}).clone()
	part()
}
