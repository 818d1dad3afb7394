// Keeps 4 MB on Go's heap. It uses cgo so that it is linked dynamically, and can load Sonde's runtime.
package main

import "C"

var kept [][]byte

func main() {
	for i := 0; i < 1000; i++ {
		kept = append(kept, make([]byte, 4000))
	}
}
