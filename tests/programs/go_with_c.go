// A Go program with C code in it. Go preempts its busy goroutines with signals, and turns a fault into a panic.
package main

// #include <stdlib.h>
import "C"

import (
	"fmt"
	"runtime"
)

func fault() (caught bool) {
	defer func() { caught = recover() != nil }()
	var nowhere *int
	*nowhere = 1
	return false
}

func main() {
	for i := 0; i < 3; i++ {
		go func() {
			for {
			}
		}()
	}
	for i := 0; i < 5; i++ {
		C.free(C.malloc(100))
		runtime.GC()
		fmt.Println(fault())
	}
}
